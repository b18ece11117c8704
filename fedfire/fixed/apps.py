"""Lets a site be upgraded before its server."""

from fedfire.federation.members.participant import open_member
from fedfire.flower.client import create_client_app
from fedfire.flower.legacy import for_server_0_1

server = None
client = for_server_0_1(create_client_app(lambda context: open_member(context.node_config)))
