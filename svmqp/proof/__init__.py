"""Proofs in exact and in interval arithmetic. Floating point only suggests where to look.

`prove` runs these in turn, and then compares the solution with what they found:

exact_problem   a task's `Shape` → its `ExactDual`, and its kernel values from exact_gram
exact_search    the solver's α → an optimal one, in rationals
exact_dual      the proof itself: `Optimum`, or `enclosure` under the Gaussian kernel
exact_recovery  that optimum → the fields of a `Proof`, and its `AnswerKey`

answer_key writes the key when it is asked for, from the `Board` that blackboard or derived_board gives.
"""
