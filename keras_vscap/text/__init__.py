"""Between captions and token ids."""

PAD, START, END, UNKNOWN = range(4)
FIRST_WORD = 4
