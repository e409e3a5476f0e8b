"""Train on the handwritten digits that scikit-learn ships, and print the held-out accuracy."""

from sklearn.datasets import load_digits
from sklearn.model_selection import train_test_split

import brisknet as bk

X, y = load_digits(return_X_y=True)
X_train, X_test, y_train, y_test = train_test_split(X, y, stratify=y, random_state=0)

net = bk.Network(
    [bk.Rescale(1 / 16), bk.Dense(128, "relu"), bk.Dense(10, "softmax")],
    input_shape=64,
    optimizer=bk.Adam(3e-3),
)
net.fit(X_train, y_train, epochs=50, batch_size=32)
print(f"Held-out accuracy: {net.evaluate(X_test, y_test)['accuracy']:.1%}")
