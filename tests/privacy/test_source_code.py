import pytest

from kernel_gateway.config.pii import Pii
from kernel_gateway.privacy.text.expressions import is_code
from kernel_gateway.privacy.vault import Vault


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
    assert is_code(value)


@pytest.mark.parametrize(
    "value",
    [
        *("Tr0ub4dor&3", "hunter22", "letmein", "Sunshine!", "Summer2024", "s3cr3t_pa55", "xK9#mP2$vL", "ab(3kf9Q"),
        *(
            "qXzRtPwLmNvB",
            "correct horse battery staple",
            "correct-horse-battery",
            "wJalrXUtnFEMI/K7MDENG",
            "p@ss.word",
        ),
        *("a1b2c3d4e5f6", "12345678", "Winter_2024", "pass(word)9", "hunter22,"),
    ],
)
def test_passwords_are_not_code(value):
    assert not is_code(value)


@pytest.mark.parametrize(
    "text",
    [
        *("secret: SecretStr", "password: z.string().min(8)", "client_secret=settings.CLIENT_SECRET"),
        *(
            "  clientSecret: process.env.AUTH0_SECRET!,",
            "self.access_token = response.accessToken",
            "SECRET = 0x00000020",
        ),
        *("private_key: Ed25519PrivateKey | None", "password: options.proxyPassword || undefined"),
        *('password: "enter your new password"', "The password is required.", "password is base64-encoded"),
        *("SDK 4.12.0.1", "10.0.0.0/8", "2001:db8::1000/124", "nameserver 8.8.8.8", "a==1.2.3.4\nb-c==4.8.0.76\n"),
        *("Message-ID: <k3Jd.9x@mail.fern.example>", "References: <a1@fern.example>\n <b2@fern.example>"),
        *("<20240102030405.4821@fern.example>", "aes128-gcm@openssh.com", "noreply@fern.example"),
        *(
            " * signIn('user@example.com')",
            "( 2.5.13.17 NAME 'octetStringMatch' )",
            " *   email: 'user@example.com',",
            "token: '<SECRET>',\n<b>",
        ),
        '<path d="M 2034 4250 \nQ 4111 1111 1111 1111 \nQ 1056 3291 1056 2328 z"/>',
        '<polygon points="4111 1111 1111 1111"/>',
        "L 2753 1709 \nL 313 1709 \nQ 4111 1111 1111 1111 ",
    ],
)
def test_code_and_infrastructure_are_left(text):
    assert Vault(Pii()).mask(text) == text


@pytest.mark.parametrize(
    ("around", "kind", "value"),
    [
        ("My password is {}", "SECRET", "Tr0ub4dor&3"),
        ("the password for the portal is {}.", "SECRET", "Winter2024!"),
        ("Mein Passwort lautet {}, danke", "SECRET", "s0mmer#99"),
        ("password: {}", "SECRET", "Tr0ub4dor&3"),
        ('password: "{}"', "SECRET", "correct horse battery staple"),
        ('the wifi password is "{}"', "SECRET", "blue sky above"),
        ("DB_PASSWORD={}", "SECRET", "Correct_Horse"),
        ("?password={}&next=1", "SECRET", "hunter2222"),
        ("inet {}/24", "IP_ADDRESS", "10.1.2.3"),
        ("allow {}/32", "IP_ADDRESS", "203.0.113.7"),
        ("host_ip=={}\n", "IP_ADDRESS", "203.0.113.7"),
        ("Author: <{}>", "EMAIL", "laura@fern.example"),
        ("# ask {}", "EMAIL", "laura@example.com"),
        ("to {}", "EMAIL", "user@example.com"),
        ("size M {}", "CREDIT_CARD", "4111 1111 1111 1111"),
    ],
)
def test_real_values_that_look_like_those_are_masked(around, kind, value):
    vault, token = Vault(Pii()), f"[{kind}_1]"
    assert vault.mask(around.format(value)) == around.format(token)
    assert vault.values_in(token) == {token: value}
