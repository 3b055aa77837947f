"""A process that uses a course at random until it is killed, and prints what was acknowledged.

python course_worker.py COURSE SEED STUDENT...
"""

import json
import random
import shutil
import sys
from pathlib import Path

import chaincat_bayes as cc

path, seed, *students = sys.argv[1:]
random.seed(seed)
course = cc.Course(path)
other_calls = [
    lambda: cc.Course(path).status(),
    lambda: cc.read_log(course),
    lambda: cc.score(course, prior="chained"),
    lambda: cc.read_bank(path),
    lambda: cc.read_responses(path),
    lambda: cc.load(path),
    lambda: cc.make_design(path),
    lambda: course.enrol([f"late-{random.random()}"]),
    lambda: course.rekey({"Q1": random.choice("AB")}),
    lambda: course.set_thresholds([-1, random.random(), 1]),
    lambda: course.feedback(random.choice(students)),
    lambda: course.links("http://localhost"),
    lambda: course.export(),
    lambda: course.backup(Path(path).with_name(f"backup-{random.random()}")),
    lambda: shutil.copy(path, Path(path).with_name("plain-copy")),
]
while True:
    student = random.choice(students)
    if due := course.next_item(student):
        choice = random.choice("AB")
        course.answer(student, due, choice)
        print(json.dumps([student, due.test, due.position, choice]), flush=True)
    try:
        random.choice(other_calls)()
    except cc.InputError as error:
        if "is a course file" not in str(error) and "File exists" not in str(error):
            raise
