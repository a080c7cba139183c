"""A tiny XLNet-Transformer learns to read digits aloud, through the commands that users type."""

import json
import re
import shutil
import subprocess
import sys
from argparse import Namespace

import pytest
import torch
from support import ROOT, refusal, run, tiny_sizes, write_tiny_xlnet, write_toy_corpus, xlnmt

from fairseq_xlnmt import Translator, presets
from fairseq_xlnmt.errors import UserError
from fairseq_xlnmt.files import read_lines, write_lines
from fairseq_xlnmt.metrics.scoring import score
from fairseq_xlnmt.workflows.export import export
from fairseq_xlnmt.workflows.train import default_preset, run_training, training_command

LEARN = "--lr 8e-3 --warmup-updates 30 --dropout 0 --max-tokens 400 --validate-interval 3 --save-interval 3".split()


def splits(corpus):
    return [word for split in ("train", "valid", "test") for word in (f"--{split}", corpus / split)]


def printed(output, kind="D"):
    rows = re.findall(rf"^{kind}-(\d+)\t(?:.*\t)?(.*)$", output, re.MULTILINE)
    return [text for _, text in sorted(rows, key=lambda row: int(row[0]))]


@pytest.fixture(scope="module")
def home(tmp_path_factory):
    home = tmp_path_factory.mktemp("home")
    corpus, encoder = write_toy_corpus(home / "corpus"), write_tiny_xlnet(home / "encoder", layers=2)
    xlnmt("prepare", "--src", "zh", "--tgt", "ms", *splits(corpus), "--encoder", encoder, "--out", home / "data")
    stages = ["--max-update", 400, "--frozen-updates", 300, "--thawed-lr", 2e-3, "--eval-bleu-args", '{"beam": 2}']
    done = xlnmt("train", home / "data", "--out", home / "run", *tiny_sizes(48), *LEARN, *stages)
    (home / "screen.txt").write_text(done.stdout + done.stderr)
    shutil.rmtree(encoder)  # nothing that follows may need the pretrained files
    return home


@pytest.fixture(scope="module")
def translations(home):
    return Translator.load(home / "run/model", engine="fairseq").translate(read_lines(home / "corpus/test.zh"))


def test_it_learns_and_shows_its_progress(home, translations):
    assert score(translations, [read_lines(home / "corpus/test.ms")], "ms")["bleu"]["score"] > 70
    screen = (home / "screen.txt").read_text()
    assert screen.startswith((home / "run/command.txt").read_text())
    assert all(text in screen for text in ("--arch xlnet_transformer", "encoder frozen", "stage 2 of 2", "BLEU", "->"))
    assert "train_inner" not in screen
    assert "train_inner" in (home / "run/train.log").read_text()


def test_logged_validation_bleu_equals_translate_then_sacrebleu(home, tmp_path):
    # An early, imperfect model, since perfect ones would agree whatever the route.
    flags = [*tiny_sizes(32), *LEARN, "--max-update", "200", "--eval-bleu-args", '{"beam": 2}']
    xlnmt("prepare", "--src", "ms", "--tgt", "zh", *splits(home / "corpus"), "--out", tmp_path / "data")
    run_training(training_command(tmp_path / "data", "transformer", tmp_path, flags), tmp_path)
    model = export(tmp_path, tmp_path / "model", scores=False)
    logged = max(json.loads(line)["bleu"] for line in read_lines(tmp_path / "history.jsonl"))
    output = xlnmt("translate", model, "-i", home / "corpus/valid.ms", "--beam", 2, "--engine", "fairseq").stdout
    measured = run("sacrebleu", home / "corpus/valid.zh", "-l", "ms-zh", "-b", "-w", 2, stdin=output).stdout
    assert 0 < logged < 100
    assert logged == float(measured)


def test_fairseq_generate_needs_no_flag_and_prints_plain_text(home, translations, tmp_path):
    ensemble = ":".join([str(home / "run/checkpoint_best.pt")] * 2)
    output = run(
        "fairseq-generate", home / "data", "--user-dir", "fairseq_xlnmt", "--path", ensemble, cwd=tmp_path
    ).stdout
    assert printed(output) == translations
    assert printed(output, "T") == read_lines(home / "corpus/test.ms")
    bleu = score(translations, [read_lines(home / "corpus/test.ms")], "ms")["bleu"]["score"]
    assert f"BLEU = {bleu:.2f}" in output


def test_fairseq_interactive_takes_raw_text_and_keeps_placeholders(home, translations, tmp_path):
    lines = [*read_lines(home / "corpus/test.zh"), "一二%s三", "", "一二%d三"]
    flags = ["--user-dir", ROOT / "fairseq_xlnmt", "--path", home / "run/checkpoint_best.pt", "--buffer-size", 16]
    done = run("fairseq-interactive", home / "data", *flags, "--batch-size", 8, stdin="\n".join(lines), cwd=tmp_path)
    *digits, first, blank, second = printed(done.stdout)
    assert digits == translations
    assert ("%s" in first, blank, "%d" in second) == (True, "", True)


def test_the_model_folder_translates_alone_and_offline(home, translations, tmp_path):
    model, hidden = shutil.copytree(home / "run/model", tmp_path / "moved"), home / "hidden"
    offline = {"HF_HOME": str(tmp_path / "empty"), "HF_HUB_OFFLINE": "1"}
    (home / "data").rename(hidden)
    try:
        output = xlnmt("translate", model, "-i", home / "corpus/test.zh", "--engine", "fairseq", env=offline).stdout
        fast = xlnmt("translate", model, "-i", home / "corpus/test.zh", env=offline).stdout
    finally:
        hidden.rename(home / "data")
    assert output.splitlines() == translations
    assert score(fast.splitlines(), [translations], "ms")["bleu"]["score"] > 90


def test_fine_tuning_starts_from_the_model_and_needs_its_vocabulary(home, plain_data, tmp_path):
    corpus, model = write_toy_corpus(tmp_path / "corpus", train=100, seed=2), str(home / "run/model")
    xlnmt(
        "prepare", "--src", "zh", "--tgt", "ms", *splits(corpus), "--vocabulary-from", model, "--out", tmp_path / "data"
    )
    xlnmt("train", tmp_path / "data", "--from", model, "--out", tmp_path / "run", "--max-update", 6)
    assert json.loads(read_lines(tmp_path / "run/history.jsonl")[0])["bleu"] > 60

    other = training_command(plain_data, default_preset(plain_data, model), tmp_path / "other", from_model=model)
    with pytest.raises(UserError, match="--vocabulary-from"):
        run_training(other, tmp_path / "other")


@pytest.mark.parametrize("architecture", ["transformer", "xlnet_transformer"])
def test_the_plugin_trains_on_a_folder_from_fairseq_preprocess(tmp_path_factory, architecture):
    folder = tmp_path_factory.getbasetemp() / "preprocessed"
    if not folder.exists():
        write_toy_corpus(folder)
        for path in folder.glob("*.zh"):
            write_lines(path, map(" ".join, read_lines(path)))
        prefixes = ["--trainpref", folder / "train", "--validpref", folder / "valid"]
        run("fairseq-preprocess", "-s", "zh", "-t", "ms", *prefixes, "--destdir", folder / "data")
    flags = ["--arch", architecture, "--optimizer", "adam", "--lr-scheduler", "inverse_sqrt", "--max-update", 300]
    if architecture == "xlnet_transformer":
        flags += ["--pretrained-encoder", write_tiny_xlnet(folder / "encoder", layers=1), "--frozen-updates", 280]
    plugin = ["--user-dir", "fairseq_xlnmt", "--task", "progressive_unfreeze", "--save-dir", architecture]
    run("fairseq-train", "data", *plugin, *tiny_sizes(), *LEARN, *flags, "--num-workers", 0, cwd=folder)
    assert json.loads(read_lines(folder / architecture / "history.jsonl")[-1])["bleu"] > 30


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["DATA", "--preset", "transformr"], "unknown preset 'transformr'; choose from .*transformer"),
        (["missing", "--preset", "transformer"], "missing does not exist; make one with `xlnmt prepare`"),
        (["DATA", "--max-updat3", "5"], "unrecognized arguments: --max-updat3"),
        (["DATA", "--max-update", "many"], "--max-update needs a whole number"),
    ],
)
def test_mistakes_get_one_line_and_leave_the_run_alone(home, arguments, message):
    before = {path: path.stat().st_mtime_ns for path in (home / "run").rglob("*")}
    arguments = [home / "data" if argument == "DATA" else argument for argument in arguments]
    assert re.search(message, refusal("train", *arguments, "--out", home / "run"))
    assert before == {path: path.stat().st_mtime_ns for path in (home / "run").rglob("*")}


def test_a_missing_fairseq_is_one_line_with_the_command_to_install_it(plain_data, tmp_path):
    program = "import sys; sys.modules['fairseq'] = None; from fairseq_xlnmt.cli import main; sys.exit(main())"
    done = run("python", "-c", program, "train", plain_data, "--out", tmp_path / "run", check=False)
    assert done.stderr == "xlnmt: fairseq is not installed; run: pip install --no-deps fairseq==0.12.2\n"
    assert not (tmp_path / "run").exists()


def test_fairseq_generate_runs_no_code_from_a_checkpoints_settings(home, tmp_path):
    state, trace = torch.load(home / "run/checkpoint_best.pt"), tmp_path / "trace"
    # fairseq's fconv hands its layer lists to eval.
    layers = f"[(8, 3)] * open({str(trace)!r}, 'w').write('x')"
    state["cfg"]["model"] = Namespace(_name="fconv", encoder_layers=layers)
    torch.save(state, tmp_path / "other.pt")
    done = run(
        "fairseq-generate", home / "data", "--user-dir", "fairseq_xlnmt", "--path", tmp_path / "other.pt", check=False
    )
    assert "fconv.py" in done.stderr
    assert not trace.exists()


def test_tensorboard_gets_validation_bleu(plain_data, tmp_path):
    from tensorboard.backend.event_processing.event_accumulator import EventAccumulator

    flags = [*tiny_sizes(16), "--max-update", "2", "--tensorboard-logdir", str(tmp_path / "board")]
    run_training(training_command(plain_data, "transformer", tmp_path, flags), tmp_path)
    assert [event.step for event in EventAccumulator(str(tmp_path / "board/valid")).Reload().Scalars("bleu")] == [2]


def test_the_hook_imports_nothing_heavy():
    program = "import sys; print(*sorted(name for name in sys.modules if name.startswith(('fairseq', 'torch'))))"
    loaded = subprocess.check_output([sys.executable, "-c", program], text=True).split()
    assert loaded == ["fairseq_xlnmt", "fairseq_xlnmt.compat", "fairseq_xlnmt.compat.hook"]


@pytest.mark.parametrize("preset", presets.names())
def test_fairseq_accepts_every_preset(plain_data, tmp_path, preset):
    from fairseq import options

    command = training_command(plain_data, preset, tmp_path, ["--seed=7"])
    args = options.parse_args_and_arch(options.get_training_parser(), command[1:])
    assert args.seed == 7
    assert args.max_update > 0 or args.max_epoch > 0


def test_another_criterion_drops_the_presets_sampled_softmax(plain_data, tmp_path):
    assert "--sampled-words" in training_command(plain_data, "transformer", tmp_path)
    assert "--sampled-words" not in training_command(plain_data, "transformer", tmp_path, ["--criterion=cross_entropy"])


def test_a_small_corpus_gets_the_narrow_model_unless_the_user_gives_a_width(plain_data, tmp_path, monkeypatch):
    def chosen(*given, preset="transformer"):
        flags = presets.group(training_command(plain_data, preset, tmp_path, given)[2:])
        return flags["--encoder-ffn-embed-dim"], "--r-drop" in flags

    assert chosen() == (["384"], True)
    assert chosen(preset="multilingual-transformer") == (["384"], False)
    assert chosen("--encoder-embed-dim=512") == chosen(preset="xlnet-transformer") == (["1024"], False)
    monkeypatch.setattr(presets, "SMALL_CORPUS", 100)
    assert chosen() == (["1024"], False)


def test_a_small_corpus_gets_more_epochs_with_a_thawed_encoder():
    size = presets.CorpusSize(20_000, tokens=400_000, longest=90)

    def stages(small):
        flags = presets.fit_to_corpus(presets.group(presets.read("xlnet-transformer", small)), size)
        frozen = int(flags["--frozen-updates"][0])
        return frozen, int(flags["--max-update"][0]) - frozen

    assert all(longer > shorter > 0 for longer, shorter in zip(stages(small=True), stages(small=False), strict=True))


def test_a_presets_switch_can_be_taken_away(plain_data, tmp_path):
    command = training_command(plain_data, "transformer", tmp_path, ["--no-tight-batches", "--no-save"])
    assert "--no-save" in command and not any("tight-batches" in word for word in command)


def test_a_number_of_epochs_can_have_a_most_updates():
    flags = presets.group(["--max-tokens", "1150", "--max-update", "{epochs:50,5900}"])
    sizes = (presets.CorpusSize(1, tokens, longest=90) for tokens in (50_000, 500_000))
    assert [presets.fit_to_corpus(flags, size)["--max-update"] for size in sizes] == [["2500"], ["5900"]]


def test_presets_scale_with_the_corpus_and_yield_to_the_user():
    def fitted(pairs, *flags):
        size = presets.CorpusSize(pairs, tokens=12 * pairs, longest=90)
        filled = presets.fit_to_corpus(presets.group([*presets.read("xlnet-transformer"), *flags]), size)
        return [int(filled[name][0]) for name in ("--max-tokens", "--max-update", "--frozen-updates")]

    small, large = fitted(1000), fitted(100_000)
    assert small[0] < large[0] == 2048
    assert small[2] < small[1] < large[2] < large[1]
    assert fitted(100_000, "--max-update", "100", "--max-tokens=300") == [300, 100, 95]
