"""The parts of an xlsx workbook that calamine does not expose: the date epoch and percent formats."""

import io
import re
import zipfile
from collections import Counter
from xml.etree import ElementTree

WORKBOOK_PATH, STYLES_PATH = "xl/workbook.xml", "xl/styles.xml"
RELATIONSHIPS_PATH = "xl/_rels/workbook.xml.rels"
BUILTIN_PERCENT_FORMAT_IDS = {"9", "10"}
# A percent sign that is quoted, escaped or used as padding does not scale the value.
LITERAL_TEXT_PATTERN = r'"[^"]*"|[\\_*].|\[[^]]*]'


class XlsxFormats:
    """The formats of the workbook `content`. Any other kind of workbook has the defaults."""

    def __init__(self, content: bytes) -> None:
        stream = io.BytesIO(content)
        self._archive = zipfile.ZipFile(stream) if zipfile.is_zipfile(stream) else None

    @property
    def uses_1904_epoch(self) -> bool:
        """Whether date serials count from 1904."""
        properties = self._find_elements(WORKBOOK_PATH, "{*}workbookPr")
        return any(element.get("date1904") in ("1", "true") for element in properties)

    def find_percent_columns(self, sheet_name: str) -> set[int]:
        """Return the indexes of the columns of `sheet_name` in which most numbers have a percent format."""
        percent_styles = self._find_percent_styles()
        if self._archive is None or not percent_styles:
            return set()
        margins: Counter[int] = Counter()
        with self._archive.open(self._get_sheet_path(sheet_name)) as stream:
            for _, row in ElementTree.iterparse(stream):
                if not row.tag.endswith("}row"):
                    continue
                index = -1
                for cell in row:
                    index = _parse_column_index(cell.attrib["r"]) if "r" in cell.attrib else index + 1
                    if len(cell) and cell.get("t", "n") == "n":
                        margins[index] += 1 if cell.get("s", "0") in percent_styles else -1
                row.clear()
        return set(+margins)

    def _find_percent_styles(self) -> set[str]:
        format_ids = BUILTIN_PERCENT_FORMAT_IDS | {
            element.get("numFmtId")
            for element in self._find_elements(STYLES_PATH, "{*}numFmts/{*}numFmt")
            if "%" in re.sub(LITERAL_TEXT_PATTERN, "", element.get("formatCode", ""))
        }
        styles = self._find_elements(STYLES_PATH, "{*}cellXfs/{*}xf")
        return {str(index) for index, style in enumerate(styles) if style.get("numFmtId") in format_ids}

    def _get_sheet_path(self, sheet_name: str) -> str:
        relationship_ids = [
            value
            for sheet in self._find_elements(WORKBOOK_PATH, "{*}sheets/{*}sheet")
            for key, value in sheet.items()
            if sheet.get("name") == sheet_name and key.endswith("}id")
        ]
        target = next(
            element.attrib["Target"]
            for element in self._find_elements(RELATIONSHIPS_PATH, "{*}Relationship")
            if element.get("Id") in relationship_ids
        )
        return "xl/" + target.removeprefix("/").removeprefix("xl/")

    def _find_elements(self, path: str, query: str) -> list[ElementTree.Element]:
        if self._archive is None or path not in self._archive.namelist():
            return []
        return ElementTree.fromstring(self._archive.read(path)).findall(query)


def _parse_column_index(cell_reference: str) -> int:
    number = 0
    for letter in cell_reference.rstrip("0123456789").upper():
        number = number * 26 + ord(letter) - ord("A") + 1
    return number - 1
