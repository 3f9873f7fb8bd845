"""A small recogniser of text lines: a one-layer network on a sliding window, trained by CTC (Graves et al. 2006).

foxing retrain my-scans --learner examples/line_recogniser.py:learn --task ocr:unit=line
"""

import cv2
import numba
import numpy as np
import regex

HEIGHT = 24
WINDOW = 14
STRIDE = 2
HIDDEN = 96
# constant over arms, so that more lines do not mean more updates
UPDATES = 5000
RATE = 0.002


def extract_frames(image):
    """Return one row for each sliding window of the line `image`, scaled and centred by its ink distribution."""
    grey = (image if image.ndim == 2 else cv2.cvtColor(image, cv2.COLOR_RGB2GRAY)).astype(np.float32)
    darkest, paper = np.percentile(grey, (2, 60))
    ink = np.clip((paper - grey) / max(paper - darkest, 1), 0, 1).astype(np.float32)
    rows = np.cumsum((ink**3).sum(1) + 1e-6)
    top, middle, bottom = np.interp(np.multiply((0.15, 0.5, 0.85), rows[-1]), rows, np.arange(len(rows)))
    scale = 0.4 * HEIGHT / max(bottom - top, 4)
    matrix = np.array([[scale, 0, WINDOW / 2], [0, scale, HEIGHT / 2 - scale * middle]])
    line = cv2.warpAffine(
        cv2.GaussianBlur(ink, (0, 0), 0.4 / scale), matrix, (int(scale * ink.shape[1]) + WINDOW, HEIGHT)
    )
    windows = np.lib.stride_tricks.sliding_window_view(line.T, WINDOW, axis=0)[::STRIDE]
    return np.pad(windows.reshape(len(windows), -1) - 0.2, ((0, 0), (0, 1)), constant_values=1)


@numba.njit
def compute_entry_probabilities(probabilities, states):
    """Return for each frame the relative probability of entering each state. Odd states are letters; even ones are
    blanks.
    """
    entered = np.zeros((len(probabilities), len(states)))
    previous = np.zeros(len(states))
    entered[0, :2] = 1
    for time in range(1, len(probabilities)):
        total = 1e-300
        for state in range(len(states)):
            previous[state] = entered[time - 1, state] * probabilities[time - 1, states[state]]
            total += previous[state]
        for state in range(len(states)):
            skipped = previous[state - 2] if state > 1 and states[state] != states[state - 2] else 0.0
            entered[time, state] = (previous[state] + (previous[state - 1] if state else 0.0) + skipped) / total
    return entered


def run_network(weights, windows):
    hidden = np.maximum(windows @ weights[0], 0)
    scores = hidden @ weights[1]
    probabilities = np.exp(scores - scores.max(1, keepdims=True)) + 1e-12
    return hidden, probabilities / probabilities.sum(1, keepdims=True)


def compute_gradients(weights, windows, states):
    hidden, probabilities = run_network(weights, windows)
    alphas = compute_entry_probabilities(probabilities, states)
    betas = compute_entry_probabilities(probabilities[::-1].copy(), states[::-1].copy())[::-1, ::-1]
    posteriors = alphas * betas * probabilities[:, states]
    posteriors = (posteriors / (posteriors.sum(1, keepdims=True) + 1e-300)).astype(np.float32)
    error = probabilities - posteriors @ np.eye(probabilities.shape[1], dtype=np.float32)[states]
    return windows.T @ (error @ weights[1].T * (hidden > 0)), hidden.T @ error


def learn(images, texts):
    """Train on line `images` and their `texts`, and return a function from a line's image to its text."""
    graphemes = [regex.findall(r"\X", text) for text in texts]
    alphabet = ["", *sorted({letter for text in graphemes for letter in text})]
    lines = []
    for image, text in zip(images, graphemes, strict=True):
        states = np.zeros(2 * len(text) + 1, int)
        states[1::2] = [alphabet.index(letter) for letter in text]
        if len(windows := extract_frames(image)) > 1.2 * len(text):
            lines.append((windows, states))
    rng = np.random.default_rng(0)
    shapes = ((HEIGHT * WINDOW + 1, HIDDEN), (HIDDEN, len(alphabet)))
    weights = [rng.standard_normal(shape, np.float32) / shape[0] ** 0.5 for shape in shapes]
    mean_squares = [np.zeros_like(weight_matrix) for weight_matrix in weights]
    for update, line_index in enumerate(rng.integers(len(lines), size=UPDATES)):  # RMSProp
        for weight, mean_square, gradient in zip(
            weights, mean_squares, compute_gradients(weights, *lines[line_index]), strict=True
        ):
            mean_square += max(0.01, 1 / (update + 1)) * (gradient**2 - mean_square)
            weight -= RATE * (1 - update / UPDATES) * gradient / (np.sqrt(mean_square) + 1e-4)

    def recognise_line(image):
        best = run_network(weights, extract_frames(image))[1].argmax(1)
        return "".join(alphabet[label] for label in best[np.diff(best, prepend=0) != 0]).strip()

    return recognise_line
