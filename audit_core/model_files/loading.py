"""Detection of a model file's format from its content. No loader executes code from a file."""

import codecs
import re
from collections.abc import Sequence

from audit_core.ingestion.readers import read_table
from audit_core.ingestion.sources import LoanFile, read_content
from audit_core.loans.scored_model import FittedModel
from audit_core.model_files.errors import create_model_error
from audit_core.model_files.scorecard import Scorecard
from audit_core.model_files.trees import LightGbmModel, XgboostModel

# Pickle protocols 2 to 5, and the usual first opcodes of protocols 0 and 1.
PICKLE_PATTERN = rb"\x80[\x02-\x05]|c[\w.]+\n\w+\n|\([dl]p\d+\n|[\]}]q\x00"
# joblib's compressors: zlib, gzip, bz2, xz, lzma and lz4.
COMPRESSED_PATTERN = rb"x[\x01\x5e\x9c\xda]|\x1f\x8b|BZh|\xfd7zXZ|\x5d\x00\x00|\x04\x22\x4d\x18"


def load_model(file: LoanFile, special_values: Sequence[float] = ()) -> FittedModel:
    """Return the model in `file`. `special_values` belong to a scorecard's Special bins.

    Raises InputError if `file` is a pickle, is of no supported format, or requires a missing library.
    """
    with file.open_stream() as stream:
        content = read_content(file.name, stream).removeprefix(codecs.BOM_UTF8)
    if (is_pickle := re.match(PICKLE_PATTERN, content)) or re.match(COMPRESSED_PATTERN, content):
        raise create_model_error(
            file.name,
            f"is {'a pickle' if is_pickle else 'compressed, like a joblib pickle'}. A pickle can execute "
            "code, so it is never loaded. Export a scorecard table (CSV or xlsx), a LightGBM text model or "
            "an XGBoost JSON model.",
        )
    if re.match(rb"tree\r?\nversion=", content):
        return LightGbmModel(file.name, content.decode(errors="replace"))
    if re.match(rb"\s*(\{|\[\s*\{)", content):
        return XgboostModel(file.name, content)
    return Scorecard(read_table(file), special_values)
