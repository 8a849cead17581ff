from trainables import *
