"""The real Claude Code, Codex, TypeScript SDK and LangChain, with a script in place of the model."""

import json
import re

import pytest

from tests.support.real_clients import ClaudeCode, Codex, langchain, offline_user, typescript_sdk

pytestmark = pytest.mark.timeout(600)

GATEWAY = "kernel-gateway"

FETCH = """
import csv
rows = list(csv.DictReader(tools.shopdisk.read_text_file(path=f"{data}/customers.csv")["content"].split()))
worst = max(rows, key=lambda row: int(row["overdue"]))
print(len(rows), worst["email"])
"""
WRITE = "tools.shopdisk.write_file(path=f'{data}/reminder.txt', content='To: [EMAIL_1]')"
EDIT = "tools.shopdisk.edit_file(path=f'{data}/reminder.txt', edits=[{'oldText': 'To', 'newText': '%s'}])"
MOVE = "tools.shopdisk.move_file(source=f'{data}/reminder.txt', destination=f'{data}/moved.txt')"
RECALL = "print(worst['overdue'], worst['email'])"


@pytest.fixture
def user(tmp_path):
    with offline_user(tmp_path) as user:
        user.install("@modelcontextprotocol/server-filesystem@2026.8.31")
        rows = (f"{n},person{n}@example.com,{n * 7 % 1000}" for n in range(1000))
        (user.project / "customers.csv").write_text("\n".join(["id,email,overdue", *rows]))
        yield user


def files_server(user):
    return {"command": "mcp-server-filesystem", "args": [str(user.project)]}


def cell(code, **arguments):
    return GATEWAY, "execute_code", {"code": code, **arguments}


def job(user):
    """Fetches a thousand customers, and writes to the one who owes most. Writing is destructive."""
    return cell(FETCH, context={"data": str(user.project)}), cell(WRITE)


def handle_in(result):
    return re.search(r"s_[0-9a-f]{32}", result)[0]


def reminder(user):
    return (user.project / "reminder.txt").read_text()


@pytest.mark.parametrize("kind", [ClaudeCode, Codex])
def test_a_client_goes_behind_the_gateway_does_a_job_resumes_it_and_comes_back(user, kind):
    def person(message, schema):
        forms.append((message, schema))
        return {"action": "accept", "content": {"approve": True}}

    client, forms = kind(user), []
    rules = {"allow": ["read_text_file", "write_file"], "ask": ["edit_file"], "deny": ["move_file"]}
    client.configure("shopdisk", files_server(user), **rules)
    user.run(GATEWAY, "setup", client.name, "--yes")

    fetched, _, _, moved = client.with_person(person, *job(user), cell(EDIT % "For"), cell(MOVE))
    first_request = json.dumps(user.model.requests[0])
    assert "shopdisk" in first_request and "mcp__shopdisk" not in first_request
    assert "1000 [EMAIL_1]" in fetched and "@example.com" not in json.dumps(user.model.requests)
    ((message, schema),) = forms
    assert "shopdisk.edit_file" in message and schema["properties"]["approve"]["type"] == "boolean"
    assert "was not called" in moved and reminder(user) == "For: person857@example.com"
    user.wait_until_nothing_runs()

    # Nobody is there now. What the client's rules allowed still runs, and what they ask about is refused at once.
    client.allow_gateway()
    session = handle_in(fetched)
    cells = (cell(code, session=session) for code in (RECALL, WRITE, EDIT % "Cc"))
    listed, recalled, _, refused = client.headless((GATEWAY, "manage_session", {"action": "list"}), *cells)
    assert session in listed
    assert "999 [EMAIL_1]" in recalled and "was not called" in refused
    assert reminder(user) == "To: person857@example.com"

    user.run(GATEWAY, "setup", client.name, "--undo", "--yes")
    (read,) = client.headless(("shopdisk", "read_text_file", {"path": str(user.project / "reminder.txt")}))
    assert "person857@example.com" in read and "execute_code" not in json.dumps(user.model.requests[0])


@pytest.mark.parametrize("kind", [ClaudeCode, Codex])
def test_a_server_keeps_its_variables_and_reaches_the_person_and_the_model(user, kind):
    def person(message, schema):
        messages.append(message)
        is_approval = "approve" in schema["properties"]
        return {"action": "accept", "content": {"approve": True, "remember": True} if is_approval else {"name": "Quux"}}

    client, messages = kind(user), []
    user.install("@modelcontextprotocol/server-everything@2026.8.31")
    user.env |= {"AWS_PROFILE": "staging", "SHOP_STAGE": "blue"}
    entry = {"command": "mcp-server-everything", "env_vars": ["SHOP_STAGE"]}
    client.configure("ev", entry, allow=[], ask=["echo"], deny=[])
    user.run(GATEWAY, "setup", client.name, "--yes")
    image, variables, answered, echoed = client.with_person(
        person,
        cell("tools.ev.get_tiny_image()"),  # before the server has had personal data, or it would be withheld
        cell("env = tools.ev.get_env(); print(env['AWS_PROFILE'], env['SHOP_STAGE'])"),
        cell("tools.ev.trigger_elicitation_request()"),
        cell("print(tools.ev.echo(message='a'), tools.ev.echo(message='b'))"),
    )
    assert "staging blue" in variables and "The server 'ev' says" in image
    assert "Quux" in answered and re.search(r'"type": "(input_)?image"', image) and "Echo: a Echo: b" in echoed
    question, approval = messages
    assert question.startswith('The server "ev" asks') and "ev.echo" in approval


@pytest.mark.parametrize("library", [typescript_sdk, langchain])
def test_a_library_does_the_job_with_an_approval_and_resumes_it(user, library):
    user.configure({"servers": {"shopdisk": files_server(user)}})
    with library(user, approves=True) as client:
        fetched = client.run(FETCH, context={"data": str(user.project)})
        assert "1000 [EMAIL_1]" in fetched.text
        session = handle_in(fetched.notices)
        assert not client.run(WRITE, session=session).is_error
    (form,) = client.forms
    assert "shopdisk.write_file" in form and reminder(user) == "To: person857@example.com"

    # A program that cannot ask is not stopped by a destructive tool.
    with library(user) as client:
        assert "999 [EMAIL_1]" in client.run(f"{EDIT % 'Cc'}; {RECALL}", session=session).text
    assert reminder(user) == "Cc: person857@example.com"
