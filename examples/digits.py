"""Saves the 1,797 handwritten digits that scikit-learn ships, as digits.npz."""

import numpy as np
from sklearn.datasets import load_digits

pixels, label = load_digits(return_X_y=True)
np.savez("digits.npz", pixels=pixels, label=label)
