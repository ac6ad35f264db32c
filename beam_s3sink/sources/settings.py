"""How inputs are read, checked once. The command derives its options from this."""

import codecs
import dataclasses

from ..errors import ConfigError
from ..options import check_types, option

FILETYPES = ("auto", "json", "csv", "text", "parquet", "avro")


@dataclasses.dataclass(frozen=True)
class ReadSettings:
    filetype: str = option("auto, json, csv, text, parquet or avro. Standard input defaults to json.", "auto")
    json_field: str | None = option("The top-level array whose items are the records, such as Records.")
    envelope: bool = option("Wrap each record in DSP's event: _raw, _time, source and so on.", False)
    encoding: str = option("Text encoding of the input.", "utf-8")
    input_delimiter: str | None = option("The character between CSV cells. Default: found in the file.")
    replay: bool = option("The input was kept under a rejected_prefix: read the records inside it.", False)

    def __post_init__(self) -> None:
        check_types(self)
        object.__setattr__(self, "filetype", self.filetype.lower() or "auto")
        if self.filetype not in FILETYPES:
            raise ConfigError(f"filetype must be one of {', '.join(FILETYPES)}, not {self.filetype!r}")
        for name, filetype in (("json_field", "json"), ("replay", "json"), ("input_delimiter", "csv")):
            if getattr(self, name) and self.filetype not in ("auto", filetype):
                raise ConfigError(f"{name} has no effect with filetype {self.filetype}")
        if self.input_delimiter and (len(self.input_delimiter) > 1 or self.input_delimiter in '"\r\n'):
            raise ConfigError("input_delimiter must be one character, and not a quote or a line end")
        try:
            b"0000".decode(codecs.lookup(self.encoding).name, "ignore")
        except LookupError:
            raise ConfigError(f"encoding {self.encoding!r} is unknown; use one such as utf-16 or cp1252") from None
