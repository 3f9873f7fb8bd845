from .feedback import Clusterer as Clusterer
from .feedback import Feedback as Feedback
from .feedback import simulate_feedback as simulate_feedback
from .feedback_study import study_feedback as study_feedback
