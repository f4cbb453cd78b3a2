"""The keys and types of the results that a session has seen."""


class Shapes:
    pass
