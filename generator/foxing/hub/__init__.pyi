from .release_card import count_label_values as count_label_values
