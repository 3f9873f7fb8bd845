from .build import build_competition as build_competition
from .leaderboard_writer import write_leaderboard as write_leaderboard
from .public_part import release_final_phase as release_final_phase
from .submission_writer import enter as enter
