"""The course: each lab's checks, and the instructor's tools. See docs/teaching.md.

`lab1` to `lab6` hold what the notebooks call. They test properties of an answer, and hold no
solution. `sources`, `handouts` and `grading` serve `fairbench course`.

The checks are no public interface beyond the labs. But labs that were handed out earlier must still
be graded, so a check keeps its name and arguments. Checks hold an answer to budgets of queries or
moves, never of seconds, and use no widget. For each one, tests/support/course_answers.py has
mistakes that it must catch, and other right answers that it must pass.

nbgrader takes the solutions out, runs the submissions and scores them. Its checks are plain cells,
so students need only fairbench; with Otter, each would install the grader too. Installing nbgrader
adds a menu to that environment's JupyterLab.
"""
