"""Seeded text with the texture of an agent's work: quotes, backslashes, newlines and several scripts."""

import base64
import random
from functools import cache
from typing import Literal

Texture = Literal["prose", "code", "log", "world"]

_WORDS = (
    "the a of to and in that is for with when then because before after every not only request handler test "
    "cache index parser value error retry timeout module config buffer stream column schema token branch "
    "returns fails reads writes checks expects missing empty stale nested first last model message content"
)
_WORLD_WORDS = (
    "größe Änderung schlägt fehl naïve déjà requête échoué conexión año ошибка запрос проверка значение "
    "σφάλμα δοκιμή テスト 失敗しました 設定ファイル 修正 缓存 请求超时 数据库 测试通过 오류 설정 "
    "خطأ اختبار परीक्षण त्रुटि ✅ 🚀 🐛 → — … test cache config error"
)
_CODE = (
    "def {0}_{1}({2}, *, {3}=None):",
    '    """Return the {0} of a {1}, or raise if its {2} is {3}."""',
    '    if not {0}.get("{1}") or len({2}) > {n}:',
    '        raise ValueError(f"{0} {{{1}!r}} has no {2}\\n")',
    '    {0} = re.compile(r"^\\s*{1}\\[(\\d+)\\]\\.{2}$")',
    "    return [{0}.{1} for {0} in self.{2}s if {0}.{3}]",
    '\tconst {0} = await fetch(`/api/{1}/${{{2}}}`, {{ method: "POST" }});',
    '  {{"type": "{0}", "{1}": {n}, "{2}": ["{3}", null]}},',
    "    # {0} {1} {2} {3}",
    "",
)
_LOG = (
    "tests/test_{0}.py::test_{1}_{2} PASSED [{n}]",
    '  File "/srv/app/{0}/{1}.py", line {n}, in {2}_{3}',
    "\x1b[31mE   AssertionError: expected '{0}' but got '{1}'\x1b[0m",
    'level=info msg="{0} {1} {2}" elapsed={n}ms',
    "src/{0}/{1}.ts:{n}: {2} {3}",
    "├── {0}_{1}.py",
)


@cache
def _lines(texture: Texture) -> list[str]:
    rng = random.Random(texture)
    words = (_WORLD_WORDS if texture == "world" else _WORDS).split()
    if texture in ("prose", "world"):
        return [" ".join(rng.choices(words, k=rng.randint(4, 14))).capitalize() + "." for _ in range(2000)]
    forms = _CODE if texture == "code" else _LOG
    return [rng.choice(forms).format(*rng.choices(words, k=4), n=rng.randrange(900)) for _ in range(2000)]


def text(rng: random.Random, texture: Texture, chars: int) -> str:
    lines = rng.choices(_lines(texture), k=chars // 25 + 3)
    return "\n".join(lines)[:chars].strip() or "ok"


def identifier(rng: random.Random) -> str:
    return "_".join(rng.choices(_WORDS.split(), k=2))


def noise(rng: random.Random, chars: int, prefix: bytes = b"") -> str:
    """Base64 of random bytes, as in a signature or a compressed image."""
    return base64.b64encode(prefix + rng.randbytes(chars * 3 // 4)).decode()
