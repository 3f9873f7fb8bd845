from .mailboxes import StoredMail as StoredMail
from .mailboxes import read_mail as read_mail
from .message import Message as Message
from .perturbations import PERTURBATIONS as PERTURBATIONS
from .sanitize import sanitize_message as sanitize_message
