"""The course: each lab's checks, and the instructor's tools. See docs/teaching.md.

`lab1` to `lab6` hold what the notebooks call. They test properties of an answer, and hold no
solution. `sources`, `handouts` and `grading` serve `fairbench course`.
"""
