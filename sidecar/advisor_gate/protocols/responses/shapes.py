"""An item, as requests and replies both have it."""

from msgspec import Raw, Struct
from msgspec.json import Decoder

from advisor_gate.protocols.rawjson import ABSENT, decode_or

ANSWERED_IN_TEXT = ("function_call", "custom_tool_call")


class Item(Struct, gc=False):
    type: str | None = None
    role: str | None = None
    id: str | None = None
    call_id: str | None = None
    name: str | None = None
    execution: str | None = None
    phase: str | None = None  # of a message: commentary on the way, or the final_answer
    content: Raw = ABSENT
    arguments: Raw = ABSENT
    input: Raw = ABSENT
    action: Raw = ABSENT
    operation: Raw = ABSENT
    output: Raw = ABSENT
    encrypted_content: Raw = ABSENT

    def is_call(self) -> bool:
        return (self.type or "").endswith("_call") or self.type == "mcp_approval_request"

    def is_web_search(self) -> bool:
        """Opening a page, or looking in one, has no fee."""
        return self.type == "web_search_call" and decode_or(ITEM, self.action, Item()).type in (
            None,
            "search",
        )

    def waits_for_client(self) -> bool:
        if self.type in (*ANSWERED_IN_TEXT, "mcp_approval_request"):
            return True
        return self.is_call() and self.call_id is not None and self.execution != "server"


class _Typed(Struct, gc=False):
    type: str | None = None
    role: str | None = None


ITEM, TYPED_LIST = Decoder(Item), Decoder(list[_Typed])
