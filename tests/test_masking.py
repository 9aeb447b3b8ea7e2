import pytest

from jobyard.masking import MASK, looks_secret, mask


@pytest.mark.parametrize(
    "name", ["password", "api_token", "apiKey", "X-Api-Key", "Authorization", "CLIENT_SECRET", "cardNumber", "pin"]
)
def test_these_names_hold_secrets(name):
    assert looks_secret(name)


@pytest.mark.parametrize("name", ["author", "shipping", "max_tokens", "tokenizer", "key", "passenger", "user_id"])
def test_these_names_do_not(name):
    assert not looks_secret(name)


def test_secrets_are_masked_at_any_depth_and_in_urls():
    value = {"users": [{"id": 1, "credentials": {"user": "a"}}], "hook": "https://me:p@ss@example.test/a@b"}
    assert mask(value) == {"users": [{"id": 1, "credentials": MASK}], "hook": f"https://me:{MASK}@example.test/a@b"}
