"""Reading a primal symbolically, deriving its dual, and printing both. Nothing here runs a solver.

algebra      polynomials in indexed symbols, and the index sets; `values` evaluates them on arrays
reading/     a user's function → a `Problem` of such polynomials; `named` makes a formulation such a function
problem      → its standard form, without pos, abs and max; `envelope` first takes squares out of a max
lagrangian   → multipliers and stationarity, which give a first `Dual`
elimination  → the dual as a textbook writes it
derived      runs those three steps
kernel_form  whether inner products are enough, and the decision function
shape        the dual as arrays for the engine; `analysis` leads `solve` there from a function. It takes
             w from `units`, and the loss from `parts`, which has `pieces` untie the multipliers of one point
classes      the same for a primal with a vector for each class
steps        the derivation in words, up to the dual; `way_back` goes on to the model
printer      their formulas, in the form that `arrangement` gives them; `lines` holds what each asserts
dual_source  the dual as CVXPY source
comparison   a dual that a person wrote, against the derived one
"""
