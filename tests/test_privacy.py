"""What is passed on holds nothing of the students, and what holds them is its owner's alone."""

import io
import shutil
import sqlite3
import sys
from contextlib import closing
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from PIL import ExifTags, Image, PngImagePlugin
from plain import AWKWARD

import chaincat_bayes as cc
from chaincat_bayes.cli.main import main
from chaincat_bayes.course.demo import demo_course
from chaincat_bayes.readers.banks.bank import read_item_draws

FILES = Path(__file__).parent / "files"
FOLDER = "home of a teacher, with a name so long that any list of files would be cut short in it"


def command(*words):
    with pytest.raises(SystemExit) as stop:
        main([str(word) for word in words])
    assert stop.value.code == 0


def answers(seed, students=300):
    random = np.random.default_rng(seed)
    bank = cc.read_bank("fci-standin").select(np.arange(30) < 16)
    marks = random.random((students, 16)) < bank.probability(random.standard_normal(students))
    marks[:4] = bank.b > np.median(bank.b)  # they get only the hard items right
    table = pd.DataFrame(marks.astype(float), columns=bank.items).assign(Q16=1.0)
    table.loc[4] = np.nan
    return table.assign(student=[f"pupil{seed}-{k}@example.edu" for k in range(students)])


@pytest.fixture(scope="module")
def home(tmp_path_factory):
    """A folder with answers, and their calibration in out/."""
    home = tmp_path_factory.mktemp("privacy") / FOLDER
    home.mkdir()
    answers(1).to_csv(home / "answers.csv", index=False)
    roster = answers(1)[["student"]].assign(half=["x", "y"] * 150)[10:]
    roster.to_csv(home / "roster.csv", index=False)
    options = ["--drop-aberrant", "--roster", home / "roster.csv", "--by", "half", "--seed", 1]
    command("calibrate", home / "answers.csv", *options, "-o", home / "out")
    return home


def test_a_bank_and_its_report_name_no_student(home):
    passed_on = [*(home / "out").glob("bank*"), home / "out/report.html", home / "out/items.csv"]
    assert not [file.name for file in passed_on if b"pupil" in file.read_bytes()]
    aberrant = pd.read_csv(home / "out/students.csv")["flags"].str.contains("aberrant").sum()
    assert aberrant >= 4
    assert f"{aberrant} students of 300 missed easy items" in (home / "out/report.html").read_text()
    bank = cc.load(home / "out/bank.nc")
    assert {dim for group in bank.subtree for dim in group.dims} == {"chain", "draw", "item"}


def test_bank_nc_serves_as_the_whole_calibration_does(home):
    whole, alone = home / "out/calibration.nc", home / "out/bank.nc"
    assert cc.read_bank(alone).to_frame().equals(cc.read_bank(whole).to_frame())
    assert cc.read_bank(alone).left_out == cc.read_bank(whole).left_out == ("Q16",)
    assert_array_equal(read_item_draws(alone).b, read_item_draws(whole).b)
    linked = [cc.calibrate(answers(2), anchor=file, seed=1)["bank"] for file in (whole, alone)]
    assert_allclose(linked[0]["b_sd"], linked[1]["b_sd"])


def test_answers_that_made_a_bank_nc_are_not_counted_twice(home, tmp_path):
    moved = shutil.copy(home / "out/bank.nc", tmp_path)
    old, new = answers(1), answers(2, 100)
    for again, anchor in [
        (old[::-1], moved),
        (pd.concat([new, old, answers(3, 50)]), moved),
        (pd.concat([old[:250], new]).sample(frac=1, random_state=1), home / "out/bank.nc"),
    ]:
        with pytest.raises(cc.InputError, match="would count twice"):
            cc.calibrate(again, anchor=anchor)


def test_no_result_records_a_folder(home, monkeypatch):
    monkeypatch.chdir(home.parent)
    pre = shutil.copy(home / "answers.csv", home / "pre.csv")
    answers(2).assign(student=answers(1).student).to_csv(post := home / "post.csv", index=False)
    bank = home / "out/bank.csv"
    log = shutil.copy(AWKWARD / "log_week_labels.csv", home)
    answers(2).dropna().to_csv(complete := home / "complete.csv", index=False)
    for number, words in enumerate(
        [
            ["score", pre, post, "--bank", home / "out/bank.nc"],
            ["score", log, "--bank", "fci-standin"],
            ["simulate", bank, "--students", 20, "--tests", 2],
            ["replay", complete, "--bank", bank],
            ["calibrate", post, "--anchor", bank, "--seed", 1],
        ]
    ):
        command(*words, "-o", home / f"out{number}")
    cc.save(cc.check(pre, bank, seed=1), home / "out0/checks.nc")
    written = list(home.glob("out*/*"))
    assert len(written) > 30
    for part in (b"home of a", home.parent.name.encode()):
        assert not [file for file in written if part in file.read_bytes()]


@pytest.mark.skipif(sys.platform == "win32", reason="needs POSIX permissions")
def test_every_file_that_names_a_student_is_as_private_as_the_course(home, tmp_path):
    course = demo_course(tmp_path / "course.db")
    for words in (["course", "report"], ["course", "export"], ["score"]):
        command(*words, course.path, "-o", tmp_path / words[-1])
    cc.write_report(cc.class_summary(course), tmp_path / "score/by hand.html")
    files = [*tmp_path.glob("*/*"), *home.glob("out/*")]
    naming = [
        file for file in files if any(x in file.read_bytes() for x in (b"simulated-", b"pupil"))
    ]
    assert {"attention.csv", "class.nc", "report.html", "log.csv"} < {file.name for file in naming}
    assert {file.stat().st_mode for file in naming} == {course.path.stat().st_mode} == {0o100600}
    assert (home / "out/bank.nc").stat().st_mode == (home / "answers.csv").stat().st_mode


def photo(kind):
    """It lies on its side, as a phone stores it: once upright, its red half is on top."""
    picture = Image.new("RGB", (64, 32), "blue")
    picture.paste("red", (0, 0, 32, 32))
    exif = Image.Exif()
    exif[ExifTags.Base.Orientation] = 6
    exif[ExifTags.Base.Artist] = "SECRET author"
    exif.get_ifd(ExifTags.IFD.GPSInfo)[ExifTags.GPS.GPSMapDatum] = "SECRET place"
    text = PngImagePlugin.PngInfo()
    text.add_text("Author", "SECRET text")
    more = {"save_all": True, "append_images": [picture]} if kind == "MPO" else {}
    file = io.BytesIO()
    picture.save(file, kind, exif=exif, comment="SECRET", xmp=b"SECRET", pnginfo=text, **more)
    return file.getvalue() + b"SECRET trailer"


def assert_clean_and_upright(question):
    assert b"SECRET" not in question.image
    picture = Image.open(io.BytesIO(question.image))
    assert (picture.size, picture.get_format_mimetype()) == ((32, 64), question.image_type)
    assert_allclose(picture.convert("RGB").getpixel((16, 8)), (255, 0, 0), atol=8)


def question_with(folder, image):
    (folder / "picture").write_bytes(image)
    questions = pd.DataFrame({"item": ["x"], "key": "A", "image": str(folder / "picture")})
    course = cc.Course.create(folder / "c.db", cc.Bank(["x"], 1, 0), questions, length=1, tests=1)
    return course.question("x")


@pytest.mark.parametrize("kind", ["JPEG", "MPO", "PNG", "WEBP"])
def test_a_photo_loses_its_place_and_author_and_stays_upright(tmp_path, kind):
    assert_clean_and_upright(question_with(tmp_path, photo(kind)))


def test_an_older_courses_photos_are_cleaned_too(tmp_path):
    path = shutil.copy(FILES / "format4/course.db", tmp_path)
    with closing(sqlite3.connect(path)) as file, file:
        file.execute("UPDATE items SET image = ?, image_type = 'image/jpeg'", [photo("JPEG")])
    course = cc.Course(path)
    assert_clean_and_upright(course.question(course.bank.items[0]))


@pytest.mark.parametrize("kind", ["GIF", "PNG", "WEBP"])
def test_an_animation_keeps_its_frames_their_times_and_its_transparency(tmp_path, kind):
    frames = [Image.new("RGBA", (8, 8)) for _ in range(3)]
    for place, frame in enumerate(frames):
        frame.putpixel((place, 0), (255, 0, 0, 255))
    file = io.BytesIO()
    options = {"duration": [100, 200, 300], "loop": 0, "comment": "SECRET", "lossless": True}
    options |= {"disposal": 2} if kind == "GIF" else {}
    frames[0].save(file, kind, save_all=True, append_images=frames[1:], **options)
    cleaned = question_with(tmp_path, file.getvalue()).image
    shown = Image.open(io.BytesIO(cleaned))
    for place, frame in enumerate(frames):
        shown.seek(place)
        assert_array_equal(np.array(shown.convert("RGBA"))[..., 3], np.array(frame)[..., 3])
        assert shown.info["duration"] == 100 * (place + 1)
    assert b"SECRET" not in cleaned
