"""Make a course in which a class has sat eight tests: python sat_course.py COURSE LOG

It runs under release 0.2.0. Each student is as likely to be right as they were in the log's test.
"""

import sys
import warnings

import numpy as np
import pandas as pd

import chaincat_bayes as cc

warnings.simplefilter("ignore")  # that the bank is synthetic
path, log = sys.argv[1:]
share_right = pd.read_csv(log).pivot_table("response", "student", "test")
bank = cc.read_bank("fci-standin")
course = cc.Course.create(path, bank, pd.DataFrame({"item": bank.items, "key": "A"}), seed=1)
course.enrol(list(map(str, share_right.index)))
random = np.random.default_rng(1)
for test in range(1, 9):
    course.open()
    with course.file.writing() as record:  # one transaction a test, and not one an answer
        for student, chance in enumerate(share_right[test]):
            course.administration.start(record, student, test)
            for position in range(1, 6):
                choice = "A" if random.random() < chance else "B"
                course.administration.answer(record, student, test, position, choice)
    course.close()
course.file.checkpoint()
