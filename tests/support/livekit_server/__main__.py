import sys

from aiohttp import web

from tests.support.livekit_server.workers import DispatchingServer

address, port, key, secret = sys.argv[1:]
application = web.Application()
application.add_routes(DispatchingServer(key, secret, [address]).routes())
web.run_app(application, host=address, port=int(port), access_log=None)
