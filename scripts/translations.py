"""Keep the plugin's Qt Linguist files in step with its source: `python scripts/translations.py`.

To add a language, make an empty file such as rs_detector_plugin/i18n/de.ts, run this, and fill it in.
"""

import ast
import struct
from pathlib import Path
from xml.etree import ElementTree

PLUGIN = Path(__file__).resolve().parents[1] / "rs_detector_plugin"
CONTEXT = "RSDetector"
_QM_MAGIC = bytes.fromhex("3cb86418caef9c95cd211cbf60a1bddd")
_HASHES, _MESSAGES = 0x42, 0x69
_END, _TRANSLATION, _SOURCE, _CONTEXT = 1, 3, 6, 7


def source_strings() -> list[str]:
    """Each literal that is given to `tr`, once."""
    texts = []
    for path in sorted(PLUGIN.rglob("*.py")):
        for node in ast.walk(ast.parse(path.read_text(encoding="utf-8"))):
            if isinstance(node, ast.Call) and getattr(node.func, "id", "") == "tr":
                texts.append(ast.literal_eval(node.args[0]))
    return sorted(set(texts))


def read_ts(path: Path) -> dict[str, str]:
    """The finished translations."""
    messages = ElementTree.parse(path).iter("message") if path.stat().st_size else ()
    pairs = ((message.findtext("source"), message.findtext("translation")) for message in messages)
    return {source: translation for source, translation in pairs if source and translation}


def write_ts(path: Path, translations: dict[str, str]) -> None:
    root = ElementTree.Element("TS", version="2.1", language=path.stem)
    context = ElementTree.SubElement(root, "context")
    ElementTree.SubElement(context, "name").text = CONTEXT
    for source in source_strings():
        message = ElementTree.SubElement(context, "message")
        ElementTree.SubElement(message, "source").text = source
        state = {} if source in translations else {"type": "unfinished"}
        ElementTree.SubElement(message, "translation", state).text = translations.get(source)
    ElementTree.indent(root)
    ElementTree.ElementTree(root).write(path, encoding="utf-8", xml_declaration=True)


def compile_qm(translations: dict[str, str]) -> bytes:
    """What lrelease would write, so that building the zip needs no Qt tools."""

    def tagged(tag: int, data: bytes) -> bytes:
        return struct.pack(">BI", tag, len(data)) + data

    messages, offsets = b"", []
    for source, translation in translations.items():
        offsets.append((_elf_hash(source.encode()), len(messages)))
        messages += tagged(_TRANSLATION, translation.encode("utf-16-be")) + tagged(_SOURCE, source.encode())
        messages += tagged(_CONTEXT, CONTEXT.encode()) + bytes([_END])
    hashes = b"".join(struct.pack(">II", *pair) for pair in sorted(offsets))
    return _QM_MAGIC + tagged(_HASHES, hashes) + tagged(_MESSAGES, messages)


def _elf_hash(data: bytes) -> int:
    value = 0
    for byte in data:
        value = ((value << 4) + byte) & 0xFFFFFFFF
        high = value & 0xF0000000
        value = (value ^ (high >> 24)) & ~high
    return value or 1


if __name__ == "__main__":
    for file in sorted((PLUGIN / "i18n").glob("*.ts")):
        write_ts(file, read_ts(file))
        print(f"{file.name}: {len(read_ts(file))} of {len(source_strings())} strings are translated.")
