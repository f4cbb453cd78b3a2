import pytest

from kernel_gateway.privacy import secrets


@pytest.mark.parametrize(
    "value",
    [
        *("SecretStr", "z.string().min(8)", "settings.CLIENT_SECRET", "str | None = None", "Optional[str]", "string;"),
        *("passwd + 'anonymous@'", "acct,", "self._password", "os.environ['KEY']", "await getToken(", "clientSecret"),
        *("process.env.AUTH_SECRET!", "options?.apiKey ?? ''", "Promise<string>", "new_password", "None", "str"),
        *("Uint8Array", "b64encode(raw).decode()", "(user: string) => void", "{", "form.password1.data", "OAuth2Token"),
        *("token)", "key or default", "API_KEY", "bytes  # raw"),
    ],
)
def test_expressions_types_and_identifiers_are_code(value):
    assert secrets.is_code(value)


@pytest.mark.parametrize(
    "value",
    [
        *("Tr0ub4dor&3", "hunter22", "letmein", "Sunshine!", "Summer2024", "s3cr3t_pa55", "xK9#mP2$vL", "ab(3kf9Q"),
        *("qXzRtPwLmNvB", "correct horse battery staple", "correct-horse-battery", "wJalrXUtnFEMI/K7MDENG", "p@ss.word"),
        *("a1b2c3d4e5f6", "12345678", "Winter_2024", "pass(word)9", "hunter22,"),
    ],
)
def test_passwords_are_not_code(value):
    assert not secrets.is_code(value)
