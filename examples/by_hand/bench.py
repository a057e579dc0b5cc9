"""Stands in for the bench: fills in a sheet's results from a made-up formula.

python examples/by_hand/bench.py batch1.csv
"""

import sys

import numpy as np
import pandas

sheet = pandas.read_csv(sys.argv[1])
rate = sheet.catalyst_percent**0.7 * np.exp((sheet.temperature - 80) / 18) / 150
conversion = 1 - np.exp(-rate * sheet.minutes)
impurity = np.exp((sheet.temperature - 90) / 15) * sheet.minutes / 40
sheet["yield"] = (
    conversion * sheet.solvent.map({"toluene": 82, "dioxane": 96, "water": 55}) / (1 + impurity / 50)
).round(1)
sheet["impurity"] = impurity.round(2)
sheet.to_csv(sys.argv[1], index=False)
