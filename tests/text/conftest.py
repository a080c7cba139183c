"""Small pipelines and encoder folders, learnt from a few lines."""

import io
import json

import pytest

from fairseq_xlnmt.files import write_lines
from fairseq_xlnmt.text.learning import SEGMENTATIONS, PipelineOptions, learn_pipeline

TEXTS = {
    "zh": [
        "打开文件。",
        "无法打开“{1}”文件，请重试。",
        "显示证书",
        "关闭 Chrome 窗口",
        "删除{1}个文件",
        "今天天气非常好",
    ],
    "ms": [
        "Buka fail.",
        "Tidak dapat membuka fail “{1}”, sila cuba lagi.",
        "Tunjukkan sijil",
        "Tutup tetingkap Chrome",
        "Padamkan {1} fail",
        "Cuaca hari ini sangat baik",
    ],
    "mn": ["Файлыг нээх", "Файлын нэр", "Chrome-ийн цонхыг хаах", "Цонхны нэр", "{1} файл устгах", "Файлд бичих"],
    "mong": [
        "ᠮᠣᠩᠭᠣᠯ\u202fᠤᠨ ᠬᠡᠯᠡ",
        "ᠮᠣᠩᠭᠣᠯ\u180eᠳᠤ ᠬᠠᠷ\u180eᠠ ᠨᠣᠮ᠃",
        "ᠪᠢᠴᠢᠭ\u180b ᠨᠡᠭᠡᠭᠡᠬᠦ",
        "ᠨᠠ\u180bᠢᠮᠠ ᠨᠣᠮ\u202fᠤᠳ\u202fᠤᠨ",
        "{1} ᠨᠣᠮ\u200d",
        "ᠨᠠ\u180bᠢᠮᠠᠳᠤᠭᠠᠷ ᠡᠳ\u180cᠦᠷ",
    ],
}


@pytest.fixture(scope="session")
def texts():
    return TEXTS


@pytest.fixture(scope="session")
def learn(tmp_path_factory):
    def learn(source, target, texts=TEXTS, **options):
        folder = tmp_path_factory.mktemp("texts")
        for language in (source, target):
            write_lines(folder / language, texts[language] * 2)
        paths = {language: folder / language for language in (source, target)}
        return learn_pipeline(paths, [(source, target)], PipelineOptions(**options))

    return learn


@pytest.fixture(scope="session")
def pipelines(learn):
    """Chinese to Malay under each segmentation."""
    return {name: learn("zh", "ms", segmentation=name) for name in SEGMENTATIONS}


@pytest.fixture(scope="session")
def encoder_folders(tmp_path_factory):
    """Configurations with the real tokenizer classes of five families, on small vocabularies."""
    import sentencepiece
    import tokenizers
    import transformers

    lines = [*TEXTS["ms"], "打开文件显示证书", 'мой мои cafe " ... <pad> [SEP] <sep> </s>']
    characters = sorted(set("".join(lines) + "".join(lines).lower()) - set(" “”"))
    words = ["[PAD]", "[UNK]", "[CLS]", "[SEP]", "[MASK]", "Buka", "buka", "fail", "mem", "##buka", *characters]
    wordpiece = {word: index for index, word in enumerate(words + [f"##{c}" for c in characters if c != "T"])}
    model = io.BytesIO()
    sentencepiece.SentencePieceTrainer.train(
        sentence_iterator=iter(lines * 3), model_writer=model, vocab_size=200, hard_vocab_limit=False, minloglevel=2
    )
    learnt = sentencepiece.SentencePieceProcessor(model_proto=model.getvalue())
    unigram = [(learnt.id_to_piece(index), learnt.get_score(index)) for index in range(3, len(learnt))]
    byte_level = tokenizers.ByteLevelBPETokenizer()
    byte_level.train_from_iterator(
        lines * 2, 330, special_tokens=["<s>", "<pad>", "</s>", "<unk>", "<mask>"], show_progress=False
    )

    def with_specials(names):
        return [(name, 0.0) for name in names.split()] + unigram

    families = {
        "bert": (transformers.BertConfig(), transformers.BertTokenizer(wordpiece, do_lower_case=False)),
        "bert-uncased": (transformers.BertConfig(), transformers.BertTokenizer(wordpiece, do_lower_case=True)),
        "xlnet": (
            transformers.XLNetConfig(),
            transformers.XLNetTokenizer(with_specials("<unk> <s> </s> <cls> <sep> <pad> <mask> <eod> <eop>")),
        ),
        "xlm-r": (
            transformers.XLMRobertaConfig(max_position_embeddings=514),
            transformers.XLMRobertaTokenizer(with_specials("<s> <pad> </s> <unk> <mask>")),
        ),
        "roberta": (
            transformers.RobertaConfig(max_position_embeddings=22),
            transformers.RobertaTokenizer(
                byte_level.get_vocab(), [tuple(pair) for pair in json.loads(byte_level.to_str())["model"]["merges"]]
            ),
        ),
    }
    folders = {name: tmp_path_factory.mktemp(name) for name in families}
    for name, (config, tokenizer) in families.items():
        config.save_pretrained(folders[name])
        tokenizer.save_pretrained(folders[name])
    return folders
