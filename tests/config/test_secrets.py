import pytest

from kernel_gateway.config.secrets import secrets_of
from kernel_gateway.config.servers import Server
from kernel_gateway.config.variables import named_secrets

S = "s3cr3t-value"
RANDOM = "Zq81mBv0Lk2Xw7Pd4Ns9Tg"


def found(settings):
    return secrets_of(Server.model_validate(settings if "url" in settings else {"command": "x", **settings}))


@pytest.mark.parametrize(
    "settings",
    [
        *({"env": {name: S}} for name in ("GITHUB_TOKEN", "apiKey", "PGPASSWORD", "DB_PASS", "AWS_SECRET_ACCESS_KEY")),
        {"env": {"DATABASE_URL": f"postgres://ann:{S}@db.example/x"}},
        {"env": {"CONNECTION": f"Server=db;Password={S};Pooling=true"}},
        {"env": {"HEADERS": f'{{"Authorization": "Bearer {S}", "Version": "2022-06-28"}}'}},
        {"env": {"PRIVATE_KEY": f"first line\n{S}\n"}},
        {"args": ["--api-key", S]},
        {"args": [f"--token={S}"]},
        {"args": ["run", "-e", f"SLACK_TOKEN={S}"]},
        {"args": ["--header", f"X-Api-Key: {S}"]},
        {"url": f"https://a.example/mcp?region=eu&api_key={S}"},
        {"url": "https://ann:s3cr3t%2Dvalue@a.example"},
        {"url": "https://a.example", "headers": {"Authorization": f"Bearer {S}"}},
        {"url": "https://a.example", "headers": {"Cookie": f"theme=dark; sid={S}"}},
        {"url": "https://a.example", "headers": {"X-Custom": S}},
    ],
)
def test_a_credential_is_found(settings):
    assert S in found(settings)


@pytest.mark.parametrize("settings", [{"env": {"ACME": RANDOM}}, {"url": f"https://a.example/s/{RANDOM}/mcp"}])
def test_a_random_value_is_a_credential_under_any_name(settings):
    assert found(settings) == {RANDOM}


@pytest.mark.parametrize("argument", ["DB_PASSWORD=", "--password="])
def test_all_of_an_arguments_value_is_the_credential(argument):
    assert "Kq7&x9;zzLmn2p" in found({"args": [argument + "Kq7&x9;zzLmn2p"]})


def test_a_variables_name_tells_wherever_it_is_used(monkeypatch):
    for name, value in {"DB_PASSWORD": S, "API_KEY": RANDOM, "USE_AUTH": "true", "STAGE": "production"}.items():
        monkeypatch.setenv(name, value)
    server = Server(command="x", args=["${API_KEY}", "${USE_AUTH}", "${STAGE}"], env={"DSN": "a:${DB_PASSWORD}@tcp(b)"})
    assert named_secrets(server) == {S, RANDOM}


def test_ordinary_values_are_not(tmp_path):
    env = {
        "NODE_ENV": "production",
        "AUTH_MODE": "oauth-device",
        "USE_AUTH": "true",
        "MAX_TOKENS": "100000",
        "MODEL": "some-model-4-5-20250514",
        "PROJECT_ID": RANDOM,
        "TOKEN_FILE": "/run/token",
        "GOOGLE_APPLICATION_CREDENTIALS": str(tmp_path),
        "KEYBOARD": "dvorak",
        "DATABASE_URL": "postgres://db.example/customers?sslmode=require",
    }
    assert (
        found({"env": env, "args": ["-y", "@scope/server@2026.8.31", "--no-auth", "stdio", "--dir", "/data"]}) == set()
    )
    headers = {
        "Accept": "application/json",
        "X-Stage": "production",
        "Notion-Version": "2022-06-28",
        "X-Region": "us-east-1",
        "User-Agent": "mine/1.0",
    }
    assert found({"url": "https://a.example/mcp?toolsets=issues", "headers": headers}) == set()
