"""The `[search]` table."""

import os
import re
from typing import Literal

from pydantic import field_validator

from kernel_gateway.config.section import Section


class Search(Section):
    ranking: Literal["auto", "lexical", "semantic"] = "auto"
    model: str = "Xenova/all-MiniLM-L6-v2"
    model_file: str = "onnx/model_quantized.onnx"

    @field_validator("model")
    @classmethod
    def _check_model(cls, model: str) -> str:
        model = os.path.expanduser(model)
        if not (os.path.isabs(model) or re.fullmatch(r"\w[\w.-]*/\w[\w.-]*", model)):
            raise ValueError("must be a model hub's OWNER/NAME, or the absolute path of a folder")
        return model
