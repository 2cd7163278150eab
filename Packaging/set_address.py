"""Write the project's public address into CMakeLists.txt, wherever the catalogue looks for it."""

import argparse
import re
from pathlib import Path

CMAKE_LISTS = Path(__file__).resolve().parents[1] / "CMakeLists.txt"


def repository(address: str) -> str:
    """The address as a home page, if the catalogue would take it."""
    address = address.strip().rstrip("/").removesuffix(".git")
    if not re.fullmatch(r"https://[\w.:/~-]+/Slicer[\w.-]*", address, re.ASCII):
        raise argparse.ArgumentTypeError(
            f"the catalogue would refuse {address}. Give the https address of a repository "
            "whose name starts with Slicer."
        )
    return address


def with_address(text: str, address: str) -> str:
    text = re.sub(r'(?<=set\(EXTENSION_HOMEPAGE ")[^"]*', address, text)
    return re.sub(r'[^\s"]*/raw/main/', f"{address}/raw/main/", text)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("address", type=repository, help="of the public repository, as a browser shows it")
    written = with_address(CMAKE_LISTS.read_text(encoding="utf-8"), parser.parse_args().address)
    CMAKE_LISTS.write_text(written, encoding="utf-8", newline="\n")
