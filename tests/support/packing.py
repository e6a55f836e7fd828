"""Models inside archives and bundles."""

import gzip
import io
import lzma
import struct
import tarfile
import zipfile

from litert_lm_builder import litertlm_builder

from support import c_array
from support.builder import mlp

SMALL, LARGE = mlp(4, 8), mlp(9, 9)


def zipped(members, method=zipfile.ZIP_DEFLATED, padding=b""):
    data = io.BytesIO(padding)
    with zipfile.ZipFile(data, "a", method) as archive:
        for name, content in members.items():
            archive.writestr(name, content)
    return data.getvalue()


def tarred(members):
    data = io.BytesIO()
    with tarfile.open(fileobj=data, mode="w") as archive:
        for name, content in members.items():
            info = tarfile.TarInfo(name)
            info.size = len(content)
            archive.addfile(info, io.BytesIO(content))
    return data.getvalue()


def litertlm(*sections):
    """Each section is a model type's name, a model, and its separate weights or None."""
    builder = litertlm_builder.LitertLmFileBuilder()
    builder.add_system_metadata(
        litertlm_builder.Metadata("Authors", "Test", litertlm_builder.DType.STRING)
    )
    for name, model, weights in sections:
        for add, content in (
            (builder.add_tflite_model, model),
            (builder.add_tflite_weights, weights),
        ):
            if content:
                with open(path := f"{name}.{add.__name__}", "wb") as file:
                    file.write(content)
                add(path, litertlm_builder.TfLiteModelType[name])
    builder.build(data := io.BytesIO())
    return data.getvalue()


WRAPPINGS = {
    "zip": zipped({"assets/net": SMALL, "classes.dex": b"\0\1"}),
    "task": zipped({"TF_LITE_EMBEDDER": SMALL}, zipfile.ZIP_STORED, padding=b"\0\0"),
    "gzip": gzip.compress(SMALL),
    "xz": lzma.compress(SMALL),
    "nested": lzma.compress(tarred({"a.aar": zipped({"b.gz": gzip.compress(SMALL)})})),
    "source in a tar": tarred({"model.cc": c_array(SMALL).encode()}),
}


def uf2(image):
    starts = range(0, len(image), 256)
    return b"".join(
        struct.pack(
            "<8I476sI",
            *(0x0A324655, 0x9E5D5157, 0, 0x10000000 + at, 256, at // 256, len(starts), 0),
            *(image[at : at + 256], 0x0AB16F30),
        )
        for at in starts
    )


def intel_hex(image):
    starts = range(0, len(image), 16)
    records = [b"\2\0\0\4\x08\0"]  # the base address
    for at, part in ((at, image[at : at + 16]) for at in starts):
        records.append(struct.pack(">BHB", len(part), at, 0) + part)
    return "".join(f":{each.hex()}{-sum(each) % 256:02x}\n".upper() for each in records)
