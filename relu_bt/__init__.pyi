from . import features as features
from . import risk as risk
from .errors import InputError as InputError
from .feeds.reader import read_bars as read_bars
from .feeds.samples import sample as sample
from .models.network import Network as Network
from .models.training import train as train
from .report.page import write_report as write_report
