about: Wants to visit a branch.
goal: I need the opening hours of the branch.
expect:
  says: [Monday]
