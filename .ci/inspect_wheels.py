"""Check, without running them, that the libraries in these wheels are what their tags promise."""

import hashlib
import struct
import sys
import zipfile
from pathlib import Path

import lief

GLIBC = {"libc.so.6", "libm.so.6", "libdl.so.2", "libpthread.so.0"}
EXPORTS = {"engine": "thalweg_run", "llvm": "thalweg_log", "diffevocl": "diffevo_solve"}  # By folder.


def check_elf(binary, content, tag):
    _, major, minor, machine = tag.split("_", 3)
    assert binary.header.machine_type.name.lower() == machine
    assert set(binary.libraries) <= GLIBC, binary.libraries
    for symbol in binary.imported_symbols:  # A symbol that glibc lacked would have no version.
        version = symbol.symbol_version.symbol_version_auxiliary.name.removeprefix("GLIBC_")
        assert tuple(map(int, version.split("."))) <= (int(major), int(minor)), symbol.name
    return {symbol.name for symbol in binary.exported_symbols}


def check_pe(binary, content, tag):
    assert binary.header.machine.name == "AMD64"
    assert {name.lower() for name in binary.libraries} <= {"kernel32.dll", "ucrtbase.dll"}, binary.libraries
    return {entry.name for entry in binary.get_export().entries}


def check_mach_o(binary, content, tag):
    _, major, minor, machine = tag.split("_", 3)
    assert (binary.header.cpu_type.name.lower(), binary.header.file_type.name) == (machine, "DYLIB")
    assert binary.build_version.minos[:2] == [int(major), int(minor)]
    own, *needed = (library.name for library in binary.libraries)
    assert own.startswith("@rpath/") and needed == ["/usr/lib/libSystem.B.dylib"], (own, needed)
    assert all(binding.has_library for binding in binary.bindings)
    check_signature(content, binary.code_signature.data_offset)
    exports = {symbol.name.removeprefix("_") for symbol in binary.exported_symbols}
    return exports - {"__dso_handle", "_mh_dylib_header"}  # The linker's own.


def check_signature(content, start):
    """An Arm Mac kills a process that loads a page whose hash isn't in the signature's code directory."""
    magic, _, _, _, offset = struct.unpack_from(">5I", content, start)
    directory = content[start + offset :]
    _, _, _, flags, hashes, _, _, pages, limit, size, _, _, shift = struct.unpack_from(">9I4B", directory)
    is_ad_hoc, page = flags & 2, 2**shift
    assert magic == 0xFADE0CC0 and is_ad_hoc and limit == start and pages == -(-limit // page)
    expected = (hashlib.sha256(content[at : min(at + page, limit)]).digest() for at in range(0, limit, page))
    assert directory[hashes : hashes + pages * size] == b"".join(expected)


def check_wheel(path):
    tag = path.stem.rpartition("-")[2]
    formats = {"manylinux": (".so", check_elf), "win": (".dll", check_pe), "macosx": (".dylib", check_mach_o)}
    suffix, check = formats[tag.partition("_")[0]]
    with zipfile.ZipFile(path) as wheel:
        libraries = [name for name in wheel.namelist() if name.endswith((".so", ".dll", ".dylib"))]
        assert {Path(name).parent.name for name in libraries} == set(EXPORTS)
        for name in libraries:
            assert name.endswith(suffix), name
            content = wheel.read(name)
            exports = check(lief.parse(content), content, tag)
            assert EXPORTS[Path(name).parent.name] in exports, name
            assert all(export.startswith(("thalweg_", "diffevo_")) for export in exports), (name, exports)
    print(f"{path.name}: {len(libraries)} libraries, {path.stat().st_size / 1e6:.1f} MB")


if __name__ == "__main__":
    lief.logging.disable()  # It complains of an empty table that is optional.
    for argument in sys.argv[1:]:
        check_wheel(Path(argument))
