"""The tags around a tool call, and a scanner that finds tags and stop strings in streamed text."""

from collections.abc import Iterable

CALL, END_CALL = "<tool_call>", "</tool_call>"


class Scanner:
    """Passes text on, holding back only what may turn out to be a marker. Where the text is cut makes no difference."""

    def __init__(self, markers: Iterable[str]) -> None:
        self._markers = sorted(markers, key=len, reverse=True)
        self._held = ""

    def feed(self, text: str) -> tuple[str, str | None, str]:
        """Like `str.partition`: the text that is now clear, the first marker to be completed, and what follows it."""
        clear = ""
        for index, character in enumerate(text):
            self._held += character
            for marker in self._markers:
                if self._held.endswith(marker):
                    return clear + self.flush().removesuffix(marker), marker, text[index + 1 :]
            while self._held and not any(marker.startswith(self._held) for marker in self._markers):
                clear, self._held = clear + self._held[0], self._held[1:]
        return clear, None, ""

    def flush(self) -> str:
        """Give up on the marker that the held text began."""
        held, self._held = self._held, ""
        return held
