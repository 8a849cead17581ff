from search_spaces import *
