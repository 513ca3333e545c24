"""Builders of problems with many coordinates, which several test files share."""


def list_coordinates(count):
    """Return the names x1, x2, ... of `count` coordinates."""
    return [f"x{index}" for index in range(1, count + 1)]


def format_sum(template, count):
    """Return the text of the sum of `template` over `count` coordinates, each in place of its `#`."""
    return "(" + " + ".join(template.replace("#", name) for name in list_coordinates(count)) + ")"


def build_cube(count, **other_ranges):
    """Return the keys of a field u on [-1, 1] in `count` coordinates, and on `other_ranges` by name."""
    return {"domain": {name: [-1, 1] for name in list_coordinates(count)} | other_ranges, "fields": ["u"]}


def build_ball(count, **other_ranges):
    """Return the keys of a field u on the unit ball in `count` coordinates, and on `other_ranges` by name."""
    shapes = {"ball": {"center": dict.fromkeys(list_coordinates(count), 0), "radius": 1}}
    return build_cube(count, **other_ranges) | {"shapes": shapes, "geometry": "ball"}
