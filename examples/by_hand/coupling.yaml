# A coupling reaction, tuned at the bench. docs/command-line.md walks through it.
params:
  temperature: range(40, 121, 5)  # °C: 40, 45, ... 120
  minutes: [15, 30, 60, 120, 240]
  catalyst_percent: tag(log, interval(0.5, 10))
  solvent: [toluene, dioxane, water]
objectives:
  yield: maximize
constraints:
  - impurity <= 3
seed: 0
