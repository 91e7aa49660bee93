"""Ops on strings and files, and ops that parse tf.Example, other messages and CSV."""

from tfmsg.schema import DataType
from tfmsg.shapes._operands import Operands, Outputs, broadcast, divided, rule
from tfmsg.shapes._patterns import patterns
from tfmsg.shapes._sizes import UNKNOWN, Shape, Size, concatenate, product


def _sparse(n: Operands, attr: str, batch: Shape, more_axes: int = 1) -> list[Shape]:
    """Return the shapes of sparse features: all indices, then values, then dense shapes.

    The attr named `attr` gives the number of features.
    """
    rank = UNKNOWN if batch is None else len(batch) + more_axes
    sizes = [Size() for _ in range(min(n.number(attr), n.output_count()))]
    return [
        *[(size, rank) for size in sizes],
        *[(size,) for size in sizes],
        *[(rank,)] * len(sizes),
    ]


def _dense(n: Operands, attr: str, batch: Shape) -> list[Shape]:
    return [concatenate(batch, shape) for shape in n.shapes_attr(attr)]


def _splits(batch: Shape) -> Shape:
    """Return the shape of the row splits of a ragged feature."""
    return (batch[0] + 1 if batch else UNKNOWN,)


@rule("ParseExample")
def _parse_example(n: Operands) -> Outputs:
    batch = n.ranked(0, 1)
    return _sparse(n, "Nsparse", batch) + _dense(n, "dense_shapes", batch)


@rule("ParseExampleV2 ParseSingleExample")
def _parse_example_v2(n: Operands) -> Outputs:
    batch = n.shape(0) if n.node.op == "ParseExampleV2" else ()
    outputs = _sparse(n, "num_sparse", batch) + _dense(n, "dense_shapes", batch)
    ragged = (n.output_count() - len(outputs)) // 2
    return [*outputs, *[(UNKNOWN,)] * ragged, *[_splits(batch)] * ragged]


@rule("ParseSequenceExample ParseSequenceExampleV2 ParseSingleSequenceExample")
def _parse_sequence_example(n: Operands) -> Outputs:
    op = n.node.op
    # The numbers of ragged context features and of ragged feature lists. Only
    # ParseSequenceExampleV2 supports ragged features.
    context = lists = 0
    if op == "ParseSequenceExampleV2":
        batch = n.shape(0)
        context = len(n.attr("context_ragged_value_types").list.type)
        lists = len(n.attr("feature_list_ragged_value_types").list.type)
    elif op == "ParseSequenceExample":
        batch = n.ranked(0, 1)
    else:
        batch = ()
    dense = _dense(n, "feature_list_dense_shapes", concatenate(batch, (UNKNOWN,)))
    return [
        *_sparse(n, "Ncontext_sparse", batch),
        *_dense(n, "context_dense_shapes", batch),
        *[(UNKNOWN,)] * context,
        *[_splits(batch) if batch else None] * context,
        *_sparse(n, "Nfeature_list_sparse", batch, 2),
        *dense,
        *([] if "Single" in op else [batch] * len(dense)),
        *[(UNKNOWN,)] * lists,
        *[_splits(batch) if batch else None] * lists,
        *[(UNKNOWN,)] * lists,
    ]


@rule("DecodeProtoV2")
def _decode_proto(n: Operands) -> Outputs:
    batch = n.dims(0)
    fields = n.output_count() - 1
    return [(*batch, fields), *[(*batch, UNKNOWN)] * fields]


patterns({"[S] -> [S]*": "DecodeCSV", "[B,?] [B,?] -> [B]": "EncodeProto"})


@rule("Substr")
def _substr(n: Operands) -> Shape:
    return broadcast(n.shape(0), n.merge_shapes(n.shapes(1)))


@rule("UnicodeDecode UnicodeDecodeWithOffsets")
def _unicode_decode(n: Operands) -> Outputs:
    return [(product(n.shape(0)) + 1,), *[(Size(),)] * (n.output_count() - 1)]


@rule("UnicodeEncode")
def _unicode_encode(n: Operands) -> Shape:
    return (n.ranked(1, 1)[0] - 1,)


@rule("DecodePaddedRaw")
def _decode_padded(n: Operands) -> Shape:
    return (*n.dims(0), divided(n.size(1), DataType(n.attr("out_type").type).size))


patterns(
    {
        "[S] -> [S]": """
            AsString DecodeBase64 DecodeCompressed DecodeJSONExample EncodeBase64 RegexFullMatch
            RegexReplace StaticRegexFullMatch StaticRegexReplace StringLength StringLower
            StringStrip StringToHashBucket StringToHashBucketFast StringToHashBucketStrong
            StringToNumber StringUpper UnicodeScript UnicodeTranscode""",
        "[?] -> [n,2] [n] [2]": "StringSplit StringSplitV2",
        "[?] [s] -> [?] [s]": "StringNGrams",
        "[S] -> [S,?]": "DecodeRaw",
        "[n,S] -> [n,8]": "Fingerprint",
        "-> [?]": "MatchingFiles",
        "-> []": "ReadFile SerializeTensor ShardedFilename ShardedFilespec StringFormat",
    }
)
