"""A config is either understood, or refused with its file, its key and the fix."""

import pytest

from advisor_gate.config.errors import ConfigError
from advisor_gate.config.load import load

SMALLEST = """
[[models]]
id = "reviewed"
[models.router]
type = "advisor"
executor_target = "small"
advisor_target = "large"
"""
PASSTHROUGH = '[providers.p]\nbase_url = "http://127.0.0.1:1"\n'


def route(model, provider="p", more=""):
    return f'[[routes]]\nmodel = "{model}"\nprovider = "{provider}"\n{more}\n'


@pytest.fixture
def loaded(tmp_path, monkeypatch):
    monkeypatch.setenv("ANTHROPIC_API_KEY", "sk-gate")

    def load_texts(*texts):
        paths = [tmp_path / f"gate{number or ''}.toml" for number in range(len(texts))]
        for path, text in zip(paths, texts, strict=True):
            path.write_bytes(text if isinstance(text, bytes) else text.encode())
        return load(paths)

    return load_texts


def test_the_smallest_file_reviews_on_the_gates_key_and_executes_on_the_callers(loaded):
    gate = loaded(SMALLEST).gates["reviewed"]

    assert (gate.executor.upstream.auth, gate.executor.upstream.key) == ("passthrough", None)
    assert gate.advisor.upstream.key.get() == "sk-gate"
    assert gate.advisor.upstream.base_url == gate.executor.upstream.base_url == "https://api.anthropic.com"
    assert "sk-gate" not in repr(gate)


def test_a_file_saved_on_windows_is_the_same_file(loaded):
    text = SMALLEST + 'reviewer_system_prompt = """\nBe ${strict}.\nVery."""\n'
    policy = loaded("\ufeff" + text.replace("\n", "\r\n")).gates["reviewed"].policy

    assert policy == loaded(text).gates["reviewed"].policy
    assert policy.reviewer_system_prompt == "Be ${strict}.\nVery."


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (
            SMALLEST + "max_review = 2",
            "models[0].router.max_review: unknown key; did you mean 'max_reviews'?",
        ),
        (
            SMALLEST + "[providers.p]\nbaseurl = 1",
            "providers.p.baseurl: unknown key; did you mean 'base_url'?",
        ),
        (SMALLEST + "[sever]", "sever: unknown key; did you mean 'server'?"),
        (SMALLEST + 'max_reviews = "2"', "max_reviews: must be a valid integer; remove the quotes"),
        (SMALLEST + "gated_idle_ms = 0", "gated_idle_ms: must be greater than or equal to 1"),
        (
            SMALLEST + "transcript_max_chars = 255",
            "transcript_max_chars: must be greater than or equal to 256",
        ),
        (SMALLEST + 'gate_trigger = "pattern"', "needs gate_trigger_pattern"),
        (SMALLEST + 'gate_trigger = "pattern"\ngate_trigger_pattern = "(?=x)"', "write an RE2 pattern"),
        (SMALLEST + 'gate_trigger_pattern = "done"', "gate_trigger_pattern is unused"),
        (SMALLEST.replace("[[models]]", "[models]"), "write [[models]]"),
        (SMALLEST.replace('type = "advisor"', ""), "models[0].router.type: this key is required"),
        (SMALLEST + "max_reviews = ", "not valid TOML"),
        (SMALLEST.encode("utf-16"), "save the file as UTF-8"),
        (SMALLEST * 2, "models[1].id: 'reviewed' appears twice"),
        (SMALLEST.replace('"large"', '"reviewed"'), "advisor_target: 'reviewed' is a gated model"),
        (
            SMALLEST + PASSTHROUGH + route("large"),
            "advisor_target: 'large' is on the passthrough provider 'p'",
        ),
        (
            SMALLEST + route("small", "antropic"),
            "routes[0].provider: no provider is named 'antropic'; did you",
        ),
        (
            SMALLEST + PASSTHROUGH + route("small", more='fallbacks = ["x"]'),
            "fallbacks: no route is named 'x'",
        ),
        (SMALLEST + PASSTHROUGH + 'api_key_env = "K"', 'set auth = "api_key"'),
        (SMALLEST + PASSTHROUGH + 'auth = "api_key"\napi_key_env = "UNSET"', "UNSET is empty or not set"),
        (SMALLEST + PASSTHROUGH + 'auth = "api_key"\napi_key_env = "sk-pasted"', "not the key itself"),
        (
            SMALLEST + PASSTHROUGH + 'headers = {a = "1\\nb: 2"}',
            "providers.p.headers.a: write the header value",
        ),
        (SMALLEST + PASSTHROUGH.replace(":1", ":1/v1/"), "base_url: remove the /v1"),
        (SMALLEST + PASSTHROUGH.replace("//", "//me:sk-pasted@"), "credentials"),
        (SMALLEST + PASSTHROUGH.replace(":1", ":3001"), "the gate's own address"),
        (SMALLEST + '[server]\nbind = "0.0.0.0:3001"', "set server.client_tokens_env"),
        (SMALLEST + '[state]\nurl = "redis://:sk-pasted@host"', "password_file"),
    ],
    ids=lambda value: value if isinstance(value, str) and "\n" not in value else "",
)
def test_a_bad_file_is_refused_with_the_fix(loaded, text, message):
    with pytest.raises(ConfigError) as refused:
        loaded(text)

    assert "gate.toml: " in str(refused.value) and message in str(refused.value)
    assert "sk-pasted" not in str(refused.value)


def test_an_advisor_with_no_key_is_refused(loaded, monkeypatch):
    monkeypatch.delenv("ANTHROPIC_API_KEY")

    with pytest.raises(ConfigError, match="set ANTHROPIC_API_KEY"):
        loaded(SMALLEST)


def test_the_first_of_several_files_may_hold_only_the_server(loaded):
    snapshot = loaded("[server]\nmax_request_bytes = 9", SMALLEST)

    assert (snapshot.server.max_request_bytes, list(snapshot.gates)) == (9, ["reviewed"])


def test_each_file_resolves_its_own_targets_and_ids_are_unique(loaded):
    other = SMALLEST.replace("reviewed", "other") + PASSTHROUGH + route("small")
    gates = loaded(SMALLEST, other).gates

    assert [gate.executor.upstream.name for gate in gates.values()] == ["anthropic", "p"]
    with pytest.raises(ConfigError, match=r"gate1.toml: .*gate.toml has the id 'reviewed' too"):
        loaded(SMALLEST, SMALLEST)
