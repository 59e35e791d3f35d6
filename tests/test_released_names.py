"""Every name that the first release's manual shows still resolves, with the arguments that it was shown with."""

import inspect
import pkgutil

import pytest

RELEASED = {
    "keras_vscap": [
        "prepare(pipeline, regions)",
        "import_features(captions, features, out)",
        "train(strategy)",
        "evaluate",
        "inspect",
        "load_model",
        "explain(raised, suppressed, swapped)",
        "serve_demo",
        "CaptionDataset(path, schema)",
        "CaptionDataset.batches",
        "CaptionDataset.reference_ids",
        "VSLSTM(schema)",
        "VSLSTM.for_dataset",
        "VSLSTM.compile(optimizer, objective)",
        "VSLSTM.fit",
        "VSLSTM.caption",
        "VSLSTM.candidates",
        "VSLSTM.save",
        "VSLSTM.export",
        "VSLSTM.image_encoder(detector)",
        "CRUR",
        "VSCRUR",
        "HadamardCaptioner",
        "CrossEntropy",
        "SelfCritical",
        "CiderD.against(references)",
        "CaptionScores",
        "Scorer",
        "VisualCell(units, region_size)",
        "SemanticCell(units, region_size, attribute_count, attention_size)",
        "CoupledCell(context_size, structure_size, unit, closed, merge)",
        "CoupledEncoder(return_sequences)",
    ],
    "keras_vscap.cells.base": ["linear", "SplitCell.remember", "SplitCell.project", "SplitCell.recur"],
    "keras_vscap.cells.hadamard": ["Bind", "Unbind", "BindSegments", "UnbindSegments", "nearest_words"],
    "keras_vscap.explaining.explanation": [
        "Explanation(caption, words, unedited)",
        "Explanation.likeliest",
        "Explanation.save",
        "Explanation.figure",
        "Explanation.as_dict",
        "ExplainedWord(word, box)",
    ],
    "keras_vscap.metrics": [
        "Scorer.score(meteor)",
        "Report(notes, signature)",
        "Report.scores",
        "Report.per_image",
        "Report.intervals",
        "Report.diversity",
        "Report.compare",
    ],
    "keras_vscap.metrics.rewards": ["CiderD", "Bleu(order)", "Mix.against(references)"],
    "keras_vscap.models": ["FAMILIES"],
    "keras_vscap.models.extending": ["extend"],
    "keras_vscap.models.word_by_word": [
        "WordByWordCaptioner.finish_building",
        "WordByWordCaptioner.context",
        "WordByWordCaptioner.feed",
    ],
    "keras_vscap.runtime.serving": [
        "RestClient.caption(photos)",
        "RestClient.candidates",
        "GrpcClient.caption(photos)",
        "GrpcClient.candidates",
    ],
    "keras_vscap.training.optimizer": ["FusedAdam(dynamic_loss_scale)"],
    "tfrecords_tools.captions": ["read_captions"],
    "tfrecords_tools.photos": ["load_photo"],
}


@pytest.mark.parametrize("shown", [f"{module}:{name}" for module, names in RELEASED.items() for name in names])
def test_a_released_name_resolves(shown):
    name, _, arguments = shown.removesuffix(")").partition("(")
    found = pkgutil.resolve_name(name)
    assert found is not None and not inspect.ismodule(found)  # a subpackage can hide a function of its name
    if arguments:
        parameters = inspect.signature(found.__init__ if inspect.isclass(found) else found).parameters
        assert set(arguments.split(", ")) <= parameters.keys()
