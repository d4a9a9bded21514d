import sys

from aiohttp import web

from tests.support.livekit_server.workers import DispatchingServer

media_address, port, key, secret = sys.argv[1:]
application = web.Application()
application.add_routes(DispatchingServer(key, secret, [media_address]).routes())
web.run_app(application, host="127.0.0.1", port=int(port), access_log=None)
