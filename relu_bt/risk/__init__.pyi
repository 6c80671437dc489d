from .bounds import Bound as Bound
