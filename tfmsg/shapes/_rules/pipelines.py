"""Datasets, queues, readers, summaries, and ops whose attrs state their output shapes."""

from tfmsg.shapes._facts import Fact, Resource, holding
from tfmsg.shapes._operands import Operands, Outputs, rule
from tfmsg.shapes._patterns import patterns
from tfmsg.shapes._rules.state import held_shapes
from tfmsg.shapes._sizes import UNKNOWN, concatenate


@rule("FIFOQueueV2 PaddingFIFOQueueV2 RandomShuffleQueueV2")
def _queue(n: Operands) -> Fact:
    return holding(Resource(n.node, tuple(n.shapes_attr("shapes"))))


@rule("QueueDequeueV2")
def _dequeue(n: Operands) -> Outputs:
    return list(held_shapes(n))


@rule("QueueDequeueManyV2 QueueDequeueUpToV2")
def _dequeue_many(n: Operands) -> Outputs:
    count = n.size(1) if n.node.op == "QueueDequeueManyV2" else UNKNOWN
    return [concatenate((count,), shape) for shape in held_shapes(n)]


@rule("OptionalFromValue")
def _optional(n: Operands) -> Fact:
    return holding(Resource(None, tuple(n.shapes())))


@rule("""
    DatasetToSingleElement IteratorGetNext IteratorGetNextSync MultiDeviceIteratorGetNextFromShard
    OptionalGetValue ReduceDataset UncompressElement""")
def _elements(n: Operands) -> Outputs:
    return n.shapes_attr("output_shapes")


@rule("InfeedDequeueTuple OutfeedDequeueTuple")
def _fed(n: Operands) -> Outputs:
    return n.shapes_attr("shapes")


@rule("XlaCallModule")
def _compiled_module(n: Operands) -> Outputs:
    return n.shapes_attr("Sout")


@rule("SymbolicGradient")
def _symbolic_gradient(n: Operands) -> Outputs:
    # The gradient for a resource handle has the shape of the variable, not of the scalar handle.
    return [
        fact.content.shapes[0] if isinstance(fact.content, Resource) else fact.shape
        for fact in n.inputs[: n.output_count()]
    ]


patterns(
    {
        "-> []*": """
            AnonymousIterator AnonymousIteratorV2 AnonymousIteratorV3 AnonymousMemoryCache
            AnonymousSeedGenerator CompressElement ComputeBatchSize DatasetCardinality
            DatasetFingerprint DatasetFromGraph DatasetToGraph DatasetToGraphV2
            DummyIterationCounter DummyMemoryCache DummySeedGenerator
            ExperimentalDatasetCardinality ExperimentalIteratorGetDevice
            ExperimentalStatsAggregatorHandle ExperimentalStatsAggregatorSummary
            ExperimentalThreadPoolHandle GetOptions Iterator IteratorFromStringHandle
            IteratorFromStringHandleV2 IteratorGetDevice IteratorGetModelProto
            IteratorGetNextAsOptional IteratorToStringHandle IteratorV2 MultiDeviceIterator
            MultiDeviceIteratorFromStringHandle MultiDeviceIteratorInit
            MultiDeviceIteratorToStringHandle OneShotIterator OptionalHasValue OptionalNone
            SnapshotNestedDatasetReader StatsAggregatorHandle
            StatsAggregatorHandleV2 StatsAggregatorSummary ThreadPoolHandle UnwrapDatasetVariant
            WindowOp WrapDatasetVariant

            FixedLengthRecordReaderV2 IdentityReaderV2 MapIncompleteSize MapSize
            OrderedMapIncompleteSize OrderedMapSize PriorityQueueV2 QueueIsClosed QueueIsClosedV2
            QueueSize QueueSizeV2 ReaderRead ReaderReadV2 StageSize TFRecordReaderV2
            TextLineReaderV2 WholeFileReaderV2

            AudioSummary AudioSummaryV2 HistogramSummary ImageSummary MergeSummary ScalarSummary
            SummaryWriter TensorSummary TensorSummaryV2 Timestamp

            CollectiveInitializeCommunicator CompositeTensorVariantFromComponents
            ComputeDedupDataSize ComputeDedupDataSizeV2 DeviceIndex EmptyTensorMap GetSessionHandle
            GetSessionHandleV2 GetTpuTaskId IsTPUEmbeddingInitialized KMC2ChainInitialization
            MergeDedupData Prelinearize PrelinearizeTuple ShutdownTPUSystem TPUCompilationResult
            TPURoundRobin TensorMapHasKey TensorMapSize WorkerHeartbeat
            XlaRecvTPUEmbeddingDeduplicationData XlaRecvTPUEmbeddingDeduplicationDataV2""",
        "-> [2]": """
            FIFOQueue PaddingFIFOQueue RandomShuffleQueue TFRecordReader
            TextLineReader WholeFileReader""",
        "-> [n] [n]": "ReaderReadUpTo ReaderReadUpToV2",
        "-> _": "ConfigureDistributedTPU DebugNanCount",
    }
)
