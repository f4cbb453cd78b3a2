"""Words that people and APIs use for the same thing. They are of software at large, not of any one server."""

from kernel_gateway.tools.search.words import terms

_ACTIONS = """
    get fetch retrieve read obtain grab load, create add new make insert, create generate build produce make,
    delete remove erase drop discard purge destroy forget wipe, update edit modify change alter patch amend,
    search find lookup query locate discover, run execute start launch invoke trigger, stop kill terminate cancel abort,
    write save store persist export, list show enumerate browse, show display view inspect read, move rename relocate,
    copy duplicate clone, convert transform translate, check validate verify, compare diff difference, merge combine,
    calculate compute evaluate, analyze analysis examine assess, replace substitute swap, undo revert reset restore,
    switch checkout, navigate visit, draw paint sketch, recommend suggest, summary summarize overview, extract parse,
    download fetch, send post submit, select choose pick, fill enter input, close quit exit, split divide, sort order,
    think reason, add append attach, set configure
"""
_THINGS = """
    folder directory dir, image picture photo screenshot, chart plot diagram graph visualization, email mail,
    website site webpage url, web internet online, database db sql, spreadsheet excel worksheet xlsx,
    presentation powerpoint ppt pptx slide, document doc docx, documentation docs manual, audio sound music song,
    video movie film, info information detail metadata, history log, error failure exception, issue bug ticket,
    task todo job, user person people account, contact subscriber, place location, near nearby around, price cost quote,
    size big large, latest newest recent, trending popular hot, news headline, article paper, statistics stats metric,
    relation relationship link connection edge, entity node, column field, row record, tree hierarchy, note memo,
    config configuration setting preference, package library module dependency, program process, shell terminal command,
    secret credential password, allow permit, multiple several many batch, current now today, duration length,
    commit revision, comment reply, tag label, schedule calendar, money currency, weather forecast, company business
"""


def _synonyms() -> dict[str, set[str]]:
    found: dict[str, set[str]] = {}
    for group in map(terms, f"{_ACTIONS},{_THINGS}".split(",")):
        for term in group:
            found.setdefault(term, set()).update(group)
    return found


SYNONYMS = _synonyms()
