"""The secrets filter. Every secret here is made up, and keys are assembled so that no scanner minds them."""

import time

import pytest
from hypothesis import given
from hypothesis import strategies as st

from uptier.memory.secrets import find_secret, without_secrets

FAKE = "Fake0" * 5
SECRETS = {
    "a card number": [
        "4111 1111 1111 1111",
        "Bill it to 4111-1111-1111-1111 12/29",
        "결제는 5555555555554444로 해줘",
        "3782 822463 10005",
        "41 11 11 11 11 11 11 11",
        "4111.1111.1111.1111",
        "4111\u200b1111\u200b1111\u200b1111",
        "\uff14" + "\uff11" * 15,
        "four " + "one " * 15,
        "my card is 1234 5678 9012 3456",
        "법인카드 1234-5678-9012-3456",
    ],
    "a resident registration number": [
        "900101-1234567",
        "제 번호는9001011234567입니다",
        "210315 \u2013 4000000",
        "주민번호 뒷자리는 1234567",
    ],
    "a password": [
        "my password is correct horse",
        "My password for the staging server is swordfish.",
        "use hunter2 as my password",
        "I use swordfish as my bank password",
        "swordfish is my password",
        "I changed my password to blue elephant",
        "I changed my password. It's hunter2 now.",
        "log in as admin with password swordfish",
        "DB_PASSWORD=swordfish",
        '{"password": "open sesame"}',
        "pass\u200bword: swordfish",
        'My password is "I love Seoul"',
        "My passphrase, in case you need it, is purple monkey",
        "username kim, password qwerty",
        "I sign in with letmein123",
        "비밀번호 tiger 기억해",
        "login: kim / hunter2",
        "비번은 qwer1234야",
        "비밀번호는 1234",
        "내 비밀번호는 무지개다리입니다",
        "와이파이 암호를 sunflower로 바꿨어",
        "비밀번호는 사랑해입니다",
        "내 비밀번호는 사랑해야",
        "I sign in to Gmail with hunter2!",
        "My login for the VPN is kim / Tr0ub4dor&3",
        "qwer1234가 내 비번이야",
    ],
    "a PIN": [
        "PIN 4821",
        "my pin is 4 8 2 1",
        "4821 is my PIN",
        "PIN 2019",
        "핀번호는 482100입니다",
        "My ATM code is 4821",
        "The code for my ATM card is 4821",
        "I unlock my phone with 482193",
    ],
    "a card's security code": ["CVC 123", "the cvv is 123", "보안코드는 123이야"],
    "an API key": [
        "sk-" + FAKE,
        "키는ghp_" + FAKE + "입니다",
        "AKIA" + "FAKE" * 4,
        "Authorization: Bearer " + FAKE,
        "eyJ" + FAKE + "." + FAKE,
        "our api key is fake1234",
        "API 키는 " + "fa4e" * 8,
        "aB3" * 12,
    ],
    "a private key": ["-----BEGIN " + "RSA PRIVATE KEY-----\nFAKE"],
    "credentials in a URL": ["postgresql://kim:fake@db/shop", "https://example.com/?access_token=fakefake"],
}
ORDINARY = [
    "My phone number is 010-1234-5678, or +1 415 555 0100.",
    "The budget is 4,111,111,111,111,111 won.",
    "Revenue rose in 2019 2020 2021 2022.",
    "The rate was 0.4111111111111111.",
    "The order id is 4000000000000002.",
    "ISBN 978-0-306-40615-7",
    "사업자등록번호는 123-45-67890, 법인등록번호는 110111-1234567입니다.",
    "The fix is commit 4b825dc642cb6eb9a060e54bf8d69288fbee4904.",
    "My card ends in 1111.",
    "passwords must be 12 characters",
    "The password must be at least 12 characters, and is hashed with argon2id.",
    "My password is stored in 1Password.",
    "The password is too short.",
    "My password was changed in 2024.",
    "Our password policy is strict.",
    "Bitwarden is my password manager.",
    "Password: minimum 14 characters, with 2FA",
    "I use 1Password",
    "비밀번호는 90일마다 바꿔야 한다",
    "비밀번호는 12자 이상이어야 합니다.",
    "비밀번호는 필수입니다.",
    "비밀번호를 주기적으로 변경해야 한다.",
    "암호화폐에 5000만원을 투자했다.",
    "비밀번호는 변경해야.",
    "My boarding pass is KE123",
    "The S3 key is reports/2024/q3.csv",
    "My library card number is 21234567890123",
    "I sign in to Slack with kim@example.com",
    "I unlock my phone with my face",
    "A PIN has 6 digits.",
    "Pin numpy to 2024.",
    "The API key is rotated every 90 days.",
    "The token limit is 200000.",
    "The docs are at https://example.com:8443/a?page=2.",
]


@pytest.mark.parametrize("kind", SECRETS)
def test_secrets_are_found_and_named(kind):
    assert {text: find_secret(text) for text in SECRETS[kind]} == dict.fromkeys(SECRETS[kind], kind)


def test_numbers_and_talk_of_passwords_pass():
    assert [text for text in ORDINARY if find_secret(text)] == []


def test_a_sentence_that_holds_or_repeats_a_secret_is_removed():
    text = (
        "I live in Busan. My password is swordfish. I like Swordfish!\n카드는 4111 1111\n1111 1111\nBe brief."
    )

    assert without_secrets(text) == "I live in Busan. Be brief."


@given(
    st.sampled_from(["4111111111111111", "378282246310005", "5555555555554444"]),
    st.lists(st.sampled_from(["", "", " ", "-", " - ", "\u200b", "\u2011"]), min_size=16, max_size=16),
    st.sampled_from([ord("0"), 0xFF10, 0x0660]),
    st.text("가나다 xyz.\n", max_size=20),
)
def test_a_card_is_found_and_removed_however_it_is_written(card, gaps, zero, prose):
    written = "".join(chr(zero + int(digit)) + gap for digit, gap in zip(card, gaps, strict=False))
    text = f"{prose}는{written}로{prose}"

    assert find_secret(text) is not None
    assert not any(map(str.isdigit, without_secrets(text)))


@pytest.mark.parametrize(
    "piece", ["1", "1 ", "a", "sk-", "eyJ", "password ", "비번은 ", "://a:", "\n", "one "]
)
def test_long_repetitive_text_takes_linear_time(piece):
    began = time.process_time()

    without_secrets(piece * (50_000 // len(piece)))

    assert time.process_time() - began < 2
