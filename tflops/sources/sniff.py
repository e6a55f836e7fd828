"""Tell what kind of file something is, and explain why a file is not a model.

The first `HEAD_BYTES` bytes of a file, called its head, decide what it is. Its name only decides
whether it is worth searching, and whether it is an error to find no model in it.
"""

import re
from enum import Enum, auto

from tflops.base.urls import SEPARATOR

HEAD_BYTES = 4096
LFS_POINTER = b"version https://git-lfs"
FLASH_RECORDS = rb"(\xef\xbb\xbf)?\s*(:|S[0-3])[0-9A-Fa-f]{8,}[\r\n]"  # Intel HEX, or S-records
_PRINTABLE = bytes(range(32, 127)) + b"\t\r\n"

_CONVERT = "convert it to .tflite first"
_OTHER_FORMATS = (
    (LFS_POINTER, "a Git LFS pointer, not the model; run `git lfs pull`"),
    (
        rb"(?is)(\xef\xbb\xbf)?\s*<(!doctype html|html|head|body|!--|\?xml)",
        "an HTML or XML page, not a model; the download probably failed",
    ),
    (rb"\x89HDF", f"a Keras HDF5 file; {_CONVERT}"),
    (rb"GGUF", "a GGUF file, not a TensorFlow Lite model"),
    (rb"\x80[\x02-\x05]", "a PyTorch or other pickle file; export it to .tflite first"),
    (rb"(?s).{4}ET\d\d", "an ExecuTorch (PyTorch) program, not a TensorFlow Lite model"),
    (rb'(?s).{4}\0{4}\{"', "a safetensors file, not a TensorFlow Lite model"),
    (rb"(?s)\x08\x01\x12[\x80-\xff]{1,4}.\n", f"a TensorFlow SavedModel; {_CONVERT}"),
    (rb"\x08[\x01-\x14][\x12\x1a\x22\x28\x32\x3a\x42]", f"an ONNX model; {_CONVERT}"),
    (rb"\x28\xb5\x2f\xfd|7z\xbc\xaf|Rar!", "a zstd, 7z or RAR archive; unpack it first"),
)  # fmt: skip


class Form(Enum):
    MODEL = auto()
    LITERTLM = auto()
    ZIP = auto()
    TAR = auto()
    GZIP = auto()
    XZ = auto()
    BZIP2 = auto()
    TEXT = auto()
    OTHER = auto()


_MAGIC = (
    (rb"LITERTLM", Form.LITERTLM),
    (rb"\0{0,4}PK(\x03\x04|\x05\x06)", Form.ZIP),  # MediaPipe pads before the first header
    (rb"(?s).{257}ustar", Form.TAR),
    (rb"\x1f\x8b\x08", Form.GZIP),
    (rb"\xfd7zXZ\0", Form.XZ),
    (rb"BZh[1-9]1AY", Form.BZIP2),
    (rb"\x7fELF|!<arch>\n|" + FLASH_RECORDS, Form.OTHER),  # firmware that could pass for text
)


def form_of(head: bytes) -> Form:
    # First, because a model can end in a zip of labels. The root's offset before it
    # tells a model from text that happens to hold the identifier.
    if head[4:8] == b"TFL3" and not head[:4].decode("latin-1").isprintable():
        return Form.MODEL
    for pattern, form in _MAGIC:
        if re.match(pattern, head):
            return form
    # Even UTF-32 is only three quarters zeros, but a short file may be padded with them.
    is_padding = len(head) == HEAD_BYTES and head.count(0) > HEAD_BYTES * 7 // 8
    return Form.TEXT if not is_padding and _is_text(narrow(head)) else Form.OTHER


def narrow(data: bytes) -> bytes:
    """Return the data without zero bytes, so that ASCII reads alike in every Unicode encoding."""
    return data.replace(b"\0", b"")


def _is_text(head: bytes) -> bool:
    """Whether it has no control characters, or is mostly ASCII, as wide encodings are."""
    has_controls = re.search(rb"[\1-\x08]", head)
    is_mostly_ascii = 4 * len(head.translate(None, _PRINTABLE)) < len(head)
    return bool(head) and (is_mostly_ascii or not has_controls)


def is_another_format(head: bytes) -> bool:
    """Whether the head is that of a known format that is no model for tflops, such as ONNX."""
    return any(re.match(pattern, head) for pattern, _ in _OTHER_FORMATS)


def why_not_a_model(head: bytes) -> str:
    if not head:
        return "the file is empty"
    for pattern, description in _OTHER_FORMATS:
        if re.match(pattern, head):
            return f"this is {description}"
    if len(head) < 8:
        return f"truncated: it has only {len(head)} of a header's 8 bytes"
    if form_of(head) is Form.TEXT:
        return "this is text, with no C array that holds a TensorFlow Lite model"
    return "not a TensorFlow Lite model (no TFL3 identifier)"


def why_no_model_inside(names: list[str]) -> str:
    """Return the error text for an archive or folder that has these members and no model."""
    base_names = {name.rpartition("/")[2] for name in names}
    if "data.pkl" in base_names:
        return "this is a PyTorch checkpoint; export it to .tflite first"
    if "model.weights.h5" in base_names:
        return f"this is a Keras model; {_CONVERT}"
    if "saved_model.pb" in base_names:
        return f"this is a TensorFlow SavedModel; {_CONVERT}"
    return "no TensorFlow Lite model inside"


def _suffixes(listed: str) -> tuple[str, ...]:
    return tuple(f".{each}" for each in listed.split())


_MODELS = _suffixes("tflite lite tfl litert litertlm task")
_C_SOURCES = _suffixes("c cc cpp cxx h hh hpp inc ino")
_ARCHIVES = _suffixes("zip apk aab aar apks xapk ipa jar whl tar tgz tbz2 txz gz xz bz2")
_FIRMWARE = _suffixes("bin img fw elf axf out o a so dylib dll exe uf2 hex ihex srec s19 s37 mot")
_DOCUMENTS = _suffixes("md markdown mdx rst adoc asciidoc org tex rtf pdf ipynb qmd rmd html htm")
_DOCUMENT_NAME = re.compile(r"(readme|changelog|changes|news|notes|metadata|pkg-info)(\.txt)?")
_PLAIN_TEXT = _suffixes("txt text log patch diff")


def _base_name(name: str) -> str:
    """Return the last part of an address, in lower case and without a compression suffix."""
    base_name = name.replace(SEPARATOR, "/").replace("\\", "/").rpartition("/")[2].lower()
    return base_name.removesuffix(".gz").removesuffix(".xz").removesuffix(".bz2")


def named_like_a_model(name: str) -> bool:
    # macOS keeps a file's attributes in a twin whose name starts with "._".
    return (base_name := _base_name(name)).endswith(_MODELS) and not base_name.startswith("._")


def named_like_c(name: str) -> bool:
    return _base_name(name).endswith(_C_SOURCES)


def named_like_firmware(name: str) -> bool:
    return (base_name := _base_name(name)).endswith(_FIRMWARE) or ".so." in base_name


def named_like_a_document(name: str) -> bool:
    return (base_name := _base_name(name)).endswith(_DOCUMENTS) or bool(
        _DOCUMENT_NAME.fullmatch(base_name)
    )


def named_like_plain_text(name: str) -> bool:
    return _base_name(name).endswith(_PLAIN_TEXT)


def has_no_extension(name: str) -> bool:
    return "." not in _base_name(name)


def may_hold_a_model(name: str) -> bool:
    return named_like_a_model(name) or name.lower().endswith(_ARCHIVES + _C_SOURCES)
