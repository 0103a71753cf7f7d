"""What a program gives in a staged dialog, whose photograph is 200 pixels wide."""


def answers(dialog, source):
    return [round_.answer for round_ in dialog.run(source).rounds]


def held(dialog, source):
    """The left edges of the last map's positions, in hundredths."""
    result = dialog.run(source)
    step = next(s for s in reversed(result.rounds[-1].steps) if s.attention is not None)
    return sorted(round(x / 2) for x in result.regions[step.attention > 0.5, 0])
