"""Finding tools and skills, and reading about them. It shows only the tools that the catalog allows."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from typing import NamedTuple

import anyio
import anyio.lowlevel

from kernel_gateway.config.settings import Settings
from kernel_gateway.errors import CallError
from kernel_gateway.tools.binding import Binding
from kernel_gateway.tools.catalog import Catalog, ServerTools
from kernel_gateway.tools.describe.queries import DescribeTools, SearchTools
from kernel_gateway.tools.identifiers import PythonNames
from kernel_gateway.tools.result_shapes import Shapes
from kernel_gateway.tools.search.entry import Entry
from kernel_gateway.tools.search.searcher import Searcher
from kernel_gateway.tools.skills import SKILLS, Skill, Skills
from kernel_gateway.tools.upstreams.upstream import Upstream
from kernel_gateway.wire.calls import SearchResult

DEFAULT_LIMIT = 8

_MAX_MISSING_NAMED = 10


@dataclass(frozen=True)
class ListedTool:
    """A tool, with all that decides how it is shown."""

    server_tools: ServerTools
    binding: Binding

    def entry(self) -> Entry:
        return self.binding.entry(self.server_tools.server)

    def summary(self, language: str) -> str:
        return self.binding.summary(language, ", ".join(self._hints()))

    def documentation(self, shapes: Shapes | None, language: str) -> str:
        seen = shapes.seen(f"{self.server_tools.server}.{self.binding.name}") if shapes else None
        return "\n".join([self.binding.documentation(seen, language), *self._hints().values()])

    def _hints(self) -> dict[str, str]:
        """Returns what the tool says of its effects, and whether it needs approval, in a few words and in full."""
        hints = {}
        if self.binding.is_read_only:
            hints["read-only"] = "It declares itself read-only."
        if self.binding.is_destructive:
            hints["destructive"] = "It declares itself destructive."
        match self.server_tools.verdicts[self.binding.name]:
            case "ask if possible":
                hints["may need approval"] = "Calls wait for the user's approval, if the client can ask for it."
            case "ask" | "always ask":
                hints["needs approval"] = "Each call waits for the user's approval."
        return hints


class Described(NamedTuple):
    """The answer to `describe_tools`: its text, whether any name was found, and the servers of the tools in it."""

    text: str
    is_found: bool
    servers: list[str]


def servers_in(found: SearchResult) -> list[str]:
    """Returns the servers of the tools that a search found."""
    return [item["server"] for item in found.items if "tool" in item]


class Discovery:
    """Answers `search_tools` and `describe_tools` from one catalog."""

    def __init__(self, settings: Settings, catalog: Catalog, searcher: Searcher) -> None:
        self._catalog = catalog
        self._max_chars = settings.limits.output_chars
        self._entries: dict[str, tuple[ServerTools, dict[Entry, ListedTool]]] = {}
        self.searcher = searcher

    async def search(
        self, request: SearchTools, skills: Skills, shapes: Shapes | None, patience: float = 0
    ) -> SearchResult:
        """Returns the tools and skills that match a query, or the servers' status if no query or server is given.

        `patience` is how many seconds it may wait for the model that ranks by meaning.
        """
        only_skills = request.server == SKILLS and self._catalog.original(SKILLS) not in self._catalog.upstreams
        upstreams = [] if only_skills else self._upstreams(request.server)
        await self._catalog.settle(upstreams)
        saved = skills.all() if request.server in (None, SKILLS) and request.language == "python" else []
        query = request.query.strip()
        if not query and request.server is None:
            return self._status(len(saved))
        known = self._known(upstreams) | {skill.entry(): skill for skill in saved}
        if query and patience:
            with anyio.move_on_after(patience):
                await self.searcher.prepare(list(known))
        entries = await self.searcher.rank(
            list(known), query, request.limit or (DEFAULT_LIMIT if query else len(known))
        )
        texts = (_text(entry, known[entry], request, shapes) for entry in entries)
        shown = self._fit(texts)
        lines = ["\n\n".join(shown) if request.detail == "full" else "\n".join(shown)]
        if not entries:
            lines = ["No tool matches. Try other words, or leave out the query to list the servers."]
            lines = lines if query else [f"'{request.server}' has nothing to list."]
        elif len(shown) < len(entries):
            lines.append(f"({len(entries) - len(shown)} more did not fit. Ask for less detail, or narrow the search.)")
        lines += _missing(upstreams)
        items = [{"server": each.server, "tool": each.name, "call": each.python_name} for each in entries[: len(shown)]]
        return SearchResult("\n".join(lines), items)

    async def describe(self, request: DescribeTools, skills: Skills, shapes: Shapes | None) -> Described:
        """Returns the documentation of the named tools and skills.

        A name that is not found gets the reason in its place.
        """
        names, texts, failures = list(dict.fromkeys(request.names)), [], 0
        servers: list[str] = []
        for name in names:
            await anyio.lowlevel.checkpoint()  # looking for the nearest names takes a while
            try:
                found = await self._find(name.strip(), skills)
                servers += (each.server_tools.server for each in found if isinstance(each, ListedTool))
                texts.append("\n\n".join(each.documentation(shapes, request.language) for each in found))
            except CallError as error:
                failures += 1
                texts.append(str(error))
            if sum(map(len, texts)) > self._max_chars:
                break
        shown = self._fit(texts)
        if left := len(names) - len(shown):
            shown.append(f"({left} more did not fit, from '{names[-left]}' on. Describe those next.)")
        return Described("\n\n".join(shown), failures < len(texts), servers)

    async def _find(self, name: str, skills: Skills) -> list[ListedTool] | list[Skill]:
        """Returns the tools or the skill that a name refers to, or raises CallError.

        Servers and tools may have dots in their names, so each dot is tried as the one between them.
        """
        catalog, failure = self._catalog, None
        for spelling in dict.fromkeys((name, name.removeprefix("tools."))):
            for dot in (index for index, character in enumerate(spelling) if character == "."):
                if upstream := catalog.upstreams.get(catalog.original(spelling[:dot])):
                    await catalog.settle([upstream])
                    try:
                        if (server_tools := catalog.current(upstream)) is None:
                            raise CallError(f"Server '{upstream.name}' is {_health(upstream)}.")
                        return [ListedTool(server_tools, server_tools.binding(spelling[dot + 1 :]))]
                    except CallError as error:
                        failure = error
        if name.startswith(f"{SKILLS}."):
            return [skills.get(name.removeprefix(f"{SKILLS}."))]
        if failure is not None:
            raise failure
        return await self._find_bare(name.removeprefix("tools."))

    async def _find_bare(self, name: str) -> list[ListedTool]:
        catalog = self._catalog
        if catalog.original(name) in catalog.upstreams:
            raise CallError(f"'{name}' is a server. search_tools with that `server` and no query lists its tools.")
        await catalog.settle(upstreams := self._upstreams(None))
        known = self._known(upstreams)
        short = {entry: entry.python_name.removeprefix("tools.") for entry in known}
        if found := [known[each] for each in known if name in (each.name, short[each].partition(".")[2])]:
            return found
        if "." in name:
            catalog.upstream(name.partition(".")[0])  # raises, with the nearest servers
        nearest = PythonNames({each.partition(".")[2] for each in short.values()}).suggest(name)
        raise CallError(f"There is no tool '{name}'. {nearest}")

    def _upstreams(self, server: str | None) -> list[Upstream]:
        return list(self._catalog.upstreams.values()) if server is None else [self._catalog.upstream(server)]

    def _known(self, upstreams: list[Upstream]) -> dict[Entry, ListedTool]:
        known: dict[Entry, ListedTool] = {}
        for server_tools in filter(None, map(self._catalog.current, upstreams)):
            if server_tools.server not in self._entries or self._entries[server_tools.server][0] is not server_tools:
                tools = [ListedTool(server_tools, binding) for binding in server_tools.bindings.values()]
                self._entries[server_tools.server] = server_tools, {tool.entry(): tool for tool in tools}
            known |= self._entries[server_tools.server][1]
        return known

    def _status(self, skills: int) -> SearchResult:
        lines, items = [], []
        for upstream in self._catalog.upstreams.values():
            server_tools = self._catalog.current(upstream)
            count = len(server_tools.bindings) if server_tools else 0
            original = f" ({upstream.name})" if upstream.name != upstream.python_name else ""
            state = f"ready, {count} tool{'s' * (count != 1)}" if server_tools else _health(upstream)
            lines.append(f"tools.{upstream.python_name}{original}: {state}")
            items.append({"server": upstream.name, "status": upstream.health.state, "tools": count})
        shown = self._fit(lines) or ["No servers are set up."]
        if len(shown) < len(lines):
            shown.append(f"(and {len(lines) - len(shown)} more)")
        return SearchResult("\n".join(shown + [f"{SKILLS}: {skills} saved"] * bool(skills)), items)

    def _fit(self, texts: Iterable[str]) -> list[str]:
        """Returns as many whole texts as fit within the output limit, and always the first."""
        shown: list[str] = []
        room = self._max_chars
        for text in texts:
            if (room := room - len(text) - 2) < 0 and shown:
                break
            shown.append(text)
        return shown


def _text(entry: Entry, item: ListedTool | Skill, request: SearchTools, shapes: Shapes | None) -> str:
    if request.detail == "names":
        return entry.python_name
    return (
        item.summary(request.language) if request.detail == "summary" else item.documentation(shapes, request.language)
    )


def _health(upstream: Upstream) -> str:
    health = upstream.health
    return f"{health.state} ({health.reason})" if health.reason else health.state


def _missing(upstreams: list[Upstream]) -> Iterator[str]:
    missing = [upstream for upstream in upstreams if upstream.current is None]
    if len(missing) == 1 and (len(upstreams) == 1 or missing[0].health.needs_login):
        yield f"Not searched: {missing[0].name} is {_health(missing[0])}."
    elif missing:
        states = ((each.name, each.health) for each in missing[:_MAX_MISSING_NAMED])
        named = ", ".join(f"{name} ({'not signed in' if it.needs_login else it.state})" for name, it in states)
        more = f" and {len(missing) - _MAX_MISSING_NAMED} more" if len(missing) > _MAX_MISSING_NAMED else ""
        yield f"Not searched: {named}{more}. A search with no query says why."
