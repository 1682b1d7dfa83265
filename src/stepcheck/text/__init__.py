"""Figures, dates, ids and sentences in Chinese and English."""
