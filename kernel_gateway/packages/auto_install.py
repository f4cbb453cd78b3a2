"""The packages that an import alone installs. Any other name may be a slip that a stranger has registered."""

import re
from collections.abc import Iterable, Sequence

_SAME_NAME = """
    aiofiles aiohttp altair anthropic arrow astropy attrs babel bcrypt bitarray black bleach bokeh boto3 botocore
    brotli cachetools cairosvg catboost cbor2 cffi chardet charset_normalizer click colorama contourpy croniter
    cryptography cssselect cvxpy cytoolz dask datasets dateparser deepdiff defusedxml dill docutils duckdb
    email_validator emoji et_xmlfile ezdxf faker fastapi fastavro fastexcel fastparquet flask folium fsspec
    ftfy gensim geopandas geopy gmpy2 graphviz h3 h5py holidays html2text html5lib httpx humanize hypothesis icalendar
    idna igraph ijson imageio inflect isodate jax jinja2 jmespath joblib jsonlines jsonpath_ng jsonschema kaleido
    lightgbm loguru lxml lz4 mako mammoth markdown markdownify markupsafe marshmallow matplotlib
    more_itertools mpmath msgpack mypy narwhals natsort networkx nltk numba numexpr numpy olefile onnx
    onnxruntime openai openpyxl optuna orjson ortools packaging pandas pandera patsy pdfplumber pendulum phonenumbers
    pikepdf pint plotly plotnine polars prettytable prophet psutil pulp pyarrow pycountry pydantic pydot pydub
    pygments pymongo pymupdf pyparsing pypdf pypdfium2 pyproj pyreadstat pytest python_calamine pytz pyxlsb
    qrcode rapidfuzz rasterio rdflib rdkit redis regex reportlab requests rich ruff scipy seaborn semver
    sentence_transformers setuptools shap shapely simplejson simpy six sortedcontainers soundfile spacy sqlalchemy
    sqlglot sqlparse statsmodels svgwrite sympy tables tabulate tenacity tensorflow termcolor textblob thefuzz
    tifffile tiktoken tokenizers toml tomli tomli_w tomlkit toolz torch torchvision tqdm trafilatura transformers
    trimesh typer typing_extensions tzdata tzlocal ujson uncertainties unidecode urllib3 validators
    websockets wordcloud xarray xgboost xlrd xlsxwriter xlwt xmltodict xxhash zarr zstandard
"""
_OTHER_NAME = """
    attr=attrs Bio=biopython bs4=beautifulsoup4 bson=pymongo Crypto=pycryptodome
    Cryptodome=pycryptodomex cv2=opencv-python-headless dateutil=python-dateutil dns=dnspython docx=python-docx
    dotenv=python-dotenv faiss=faiss-cpu fitz=pymupdf fontTools=fonttools fpdf=fpdf2 git=gitpython
    google.cloud.bigquery=google-cloud-bigquery google.cloud.storage=google-cloud-storage google.protobuf=protobuf
    grpc=grpcio imblearn=imbalanced-learn jwt=pyjwt Levenshtein=levenshtein markdown_it=markdown-it-py
    mpl_toolkits.axes_grid1=matplotlib mpl_toolkits.mplot3d=matplotlib nacl=pynacl netCDF4=netcdf4 OpenSSL=pyopenssl
    pdfminer=pdfminer-six PIL=pillow pptx=python-pptx psycopg2=psycopg2-binary pylab=matplotlib PyPDF2=pypdf2
    pywt=pywavelets ruamel.yaml=ruamel-yaml skimage=scikit-image sklearn=scikit-learn slugify=python-slugify
    umap=umap-learn vl_convert=vl-convert-python yaml=pyyaml z3=z3-solver
"""
_NPM = """
    @faker-js/faker @sinclair/typebox @turf/turf acorn ajv ajv-formats apache-arrow arquero axios big.js bignumber.js
    chalk cheerio crypto-js csv csv-parse csv-stringify d3 d3-array d3-dsv d3-scale d3-shape date-fns dayjs decimal.js
    diff docx es-toolkit exceljs fast-xml-parser fflate fuse.js graphql handlebars he immer jimp joi jose js-yaml
    jsdom json5 jsonata jsonpath-plus jszip ky linkedom lodash lodash-es luxon markdown-it marked mathjs minimatch
    moment ms mustache nanoid p-limit p-map p-queue pako papaparse pdf-lib prettier qs ramda react react-dom remeda
    rxjs semver simple-statistics slugify turndown typescript underscore uuid valibot validator vega vega-lite xlsx
    xml2js yaml yup zod
"""

_MODULES = {name: name.replace("_", "-") for name in _SAME_NAME.split()} | {
    module: package for module, _, package in (pair.partition("=") for pair in _OTHER_NAME.split())
}
_LABELS = {f"npm:{name}" for name in _NPM.split()}
_PACKAGES = {module.lower(): package for module, package in _MODULES.items()}
_AS_FOR_NPM = re.compile(r"(@?[\w./-]+)(@.+)?")


def providers(modules: Iterable[str]) -> list[str]:
    """Returns the well-known packages that hold these modules, in order and without repeats."""
    found = (_MODULES.get(".".join(module.split(".")[:depth])) for module in modules for depth in (1, 2, 3))
    return list(dict.fromkeys(filter(None, found)))


def is_known(label: str) -> bool:
    """Tells whether an npm or JSR package is well known. All of @std is, since only Deno's makers can publish there."""
    return label in _LABELS or label.startswith("jsr:@std/")


def package_meant(name: str) -> str:
    """Returns the package for a well-known module's name, and any other name as it is.

    A module's name, such as sklearn, is on the index as a trap for this mistake, if at all.
    """
    return _PACKAGES.get(name.lower(), name)


def in_language(requirements: Sequence[str], language: str) -> Sequence[str]:
    """Adds `npm:` to the bare names in a TypeScript cell's requirements, except well-known Python packages.

    There "dayjs" means npm's, and not whatever a stranger has put on PyPI under that name.
    """

    def is_npm(text: str) -> bool:
        found = _AS_FOR_NPM.fullmatch(text)
        return found is not None and (
            is_known(f"npm:{found[1]}") or package_meant(text).lower().replace("_", "-") not in _MODULES.values()
        )

    return requirements if language == "python" else [f"npm:{text}" if is_npm(text) else text for text in requirements]
